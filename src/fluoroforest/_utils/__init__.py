"""Keys, messages, threads and dask, atomic files, and matching names."""
