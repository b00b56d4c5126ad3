"""The server's defaults. The command line reads them without importing the server."""

HOST = "127.0.0.1"
PORT = 8000
MAX_BODY = "4MB"
MAX_BATCH = 1000
