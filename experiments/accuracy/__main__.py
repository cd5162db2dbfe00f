from experiments.accuracy import main
from experiments.common.cli import run_command

if __name__ == "__main__":
    run_command(main)
