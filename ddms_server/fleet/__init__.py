"""What talks to a bucket, and what runs on a Dask worker. It needs the `fleet` extra."""
