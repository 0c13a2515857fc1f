"""Where the `harness` command starts."""

import gc


def start() -> None:
    # Imports make many objects and next to no garbage, and Python would look for it after every 700.
    gc.set_threshold(50_000)
    from harness_cli.main import main

    try:
        main()
    finally:
        # Spares the exit from freeing them one by one.
        gc.freeze()


if __name__ == "__main__":
    start()
