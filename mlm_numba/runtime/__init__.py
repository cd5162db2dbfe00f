"""How the work is run: compilation, threads, BLAS, memory and stage timing."""
