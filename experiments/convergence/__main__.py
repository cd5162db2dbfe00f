from experiments.common.cli import run_command
from experiments.convergence import main

if __name__ == "__main__":
    run_command(main)
