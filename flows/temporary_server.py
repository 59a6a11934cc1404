"""A Prefect server for one command, as a process. It prints its port, and ends when its input closes.

That input closes when the command ends, even by kill -9, so the server is never orphaned.
"""

import gc
import os
import socket
import sys
import threading

_CLOSING_SECONDS = 10


def main() -> None:
    listener = socket.create_server(("127.0.0.1", 0))  # Requests wait here until the server is ready.
    print(listener.getsockname()[1], flush=True)
    # By default, a page of any origin may call it.
    os.environ["PREFECT_SERVER_API_CORS_ALLOWED_ORIGINS"] = f"http://127.0.0.1:{listener.getsockname()[1]}"
    os.dup2(sys.stderr.fileno(), sys.stdout.fileno())
    gc.set_threshold(200_000)
    import uvicorn
    from prefect.server.api.server import create_app

    server = uvicorn.Server(
        uvicorn.Config(create_app(ephemeral=True, final=True), log_level="error", lifespan="on")
    )

    def outlast_the_command() -> None:
        sys.stdin.read()
        server.should_exit = True
        threading.Event().wait(_CLOSING_SECONDS)
        os._exit(1)

    threading.Thread(target=outlast_the_command, daemon=True).start()
    server.run([listener])
    os._exit(0)  # Its database is closed, and unloading the rest would keep the command waiting.


if __name__ == "__main__":
    main()
