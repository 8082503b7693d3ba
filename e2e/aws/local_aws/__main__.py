"""Serves the account on the port given as the only argument."""

import logging
import sys
import threading

from moto.moto_server.werkzeug_app import DomainDispatcherApplication, create_backend_app
from werkzeug.serving import make_server

from .account import Account
from .gateway import Gateway

LOOPBACK = "127.0.0.1"


def main() -> None:
    logging.getLogger("werkzeug").setLevel(logging.ERROR)
    moto = DomainDispatcherApplication(create_backend_app)
    # The account is built through a port of its own, so that set-up is neither recorded nor refused.
    direct = make_server(LOOPBACK, 0, moto, threaded=True)
    threading.Thread(target=direct.serve_forever, daemon=True).start()
    account = Account(f"http://{LOOPBACK}:{direct.server_port}")
    make_server(LOOPBACK, int(sys.argv[1]), Gateway(moto, account), threaded=True).serve_forever()


if __name__ == "__main__":
    main()
