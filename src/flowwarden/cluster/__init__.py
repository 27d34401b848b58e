"""Work spread over Dask workers, which run the code of one process. One process judges."""
