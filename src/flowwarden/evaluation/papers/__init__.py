"""The experiments of the five papers, by their own protocols and by an honest one."""
