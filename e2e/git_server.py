"""Serves one Git repository on loopback, for fetching alone. Usage: git_server.py GIT REPOSITORY PORT"""

import subprocess
import sys

from werkzeug.serving import make_server
from werkzeug.wrappers import Request, Response

GIT, REPOSITORY, PORT = sys.argv[1:]


@Request.application
def upload_pack(request: Request) -> Response:
    command = [GIT, "upload-pack", "--stateless-rpc", REPOSITORY]
    if request.method == "POST":
        pack = subprocess.check_output(command, input=request.get_data())
        return Response(pack, content_type="application/x-git-upload-pack-result")
    references = b"001e# service=git-upload-pack\n0000" + subprocess.check_output([*command, "--advertise-refs"])
    return Response(references, content_type="application/x-git-upload-pack-advertisement")


make_server("127.0.0.1", int(PORT), upload_pack).serve_forever()
