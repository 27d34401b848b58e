"""Reading and writing the files, pipes and URLs that a user names."""
