"""moto's EC2 on two ports of loopback, from the one given.

The first behaves. The second throttles each launch once, loses its next answer, shows an instance
only after a delay, lists one instance a page, and ignores filters. Both honour client tokens, as EC2
does. `/testbed/instances` lists all instances as JSON, and `/testbed/reclaim?id=ID` takes one back.
"""

import base64
import importlib
import io
import json
import logging
import os
import sys
import threading
import time
from typing import Any
from urllib.parse import parse_qsl

os.environ["MOTO_EC2_LOAD_DEFAULT_AMIS"] = "false"
os.environ["INITIAL_NO_AUTH_ACTION_COUNT"] = "0"

from moto.core.models import DEFAULT_ACCOUNT_ID
from moto.core.responses import ActionResult
from moto.ec2.models import ec2_backends
from moto.ec2.responses.instances import InstanceResponse
from moto.iam.models import iam_backends
from moto.moto_server.werkzeug_app import create_backend_app
from werkzeug.serving import make_server
from werkzeug.wrappers import Request, Response

PORT = int(sys.argv[1])
SECONDS_UNSEEN = 1.5
ACTIONS = ["RunInstances", "CreateTags", "DescribeInstances", "TerminateInstances"]

lock = threading.Lock()
moto = create_backend_app("ec2")
backend = ec2_backends[DEFAULT_ACCOUNT_ID][os.environ["AWS_REGION"]]
# By instance: the request that made it, and when it began and ended.
lives: dict[str, dict[str, Any]] = {}
# By client token.
answers: dict[str, bytes] = {}
throttled: set[str] = set()


def add_user() -> None:
    """Lets the testbed's keys do what the manual says that ecost needs, and no more."""
    iam = iam_backends[DEFAULT_ACCOUNT_ID]["aws"]
    iam.create_user(os.environ["AWS_REGION"], "user")
    allowed = {"Effect": "Allow", "Action": [f"ec2:{it}" for it in ACTIONS], "Resource": "*"}
    policy = {"Version": "2012-10-17", "Statement": [allowed]}
    iam.put_user_policy("user", "ecost", json.dumps(policy))
    key = iam.create_access_key("user")
    key.access_key_id = os.environ["AWS_ACCESS_KEY_ID"]
    key.secret_access_key = os.environ["AWS_SECRET_ACCESS_KEY"]


def is_faulty(host: str) -> bool:
    return host.endswith(f":{PORT + 1}")


def describe(self: Any, usual: Any = InstanceResponse.describe_instances) -> Any:
    if not is_faulty(self.headers["Host"]):
        return usual(self)
    seen = time.time() - SECONDS_UNSEEN
    own = [id for id, it in lives.items() if it["faulty"] and it["launched"] < seen]
    start = int(self._get_param("NextToken", 0))
    page = own[start : start + 1]
    found = backend.get_reservations_by_instance_ids(page) if page else []
    token = str(start + 1) if own[start + 1 :] else None
    return ActionResult({"Reservations": found, "NextToken": token})


def refusal(status: int, code: str) -> Response:
    error = f"<Error><Code>{code}</Code><Message>As asked.</Message></Error>"
    return Response(f"<Response><Errors>{error}</Errors></Response>", status)


def launch(request: Request, form: dict[str, str]) -> Response:
    token, faulty = form["ClientToken"], is_faulty(request.host)
    if form["InstanceType"] == "x1.32xlarge":
        return refusal(500, "InsufficientInstanceCapacity")
    if faulty and token not in throttled:
        throttled.add(token)
        return refusal(503, "RequestLimitExceeded")
    if token in answers:
        return Response(answers[token])
    answer = Response.from_app(moto, request.environ, buffered=True)
    if answer.status_code != 200:
        return answer
    answers[token] = answer.get_data()
    form["UserData"] = base64.b64decode(form["UserData"]).decode()
    for instance in backend.all_instances():
        life = {"id": instance.id, "launched": time.time(), "faulty": faulty, "request": form}
        lives.setdefault(instance.id, life)
    return refusal(500, "InternalError") if faulty else answer


def route(request: Request) -> Response:
    if request.path == "/testbed/instances":
        return Response(json.dumps(list(lives.values())))
    if request.path == "/testbed/reclaim":
        backend.terminate_instances([request.args["id"]])
        return Response()
    body = request.get_data()
    form = dict(parse_qsl(body.decode()))
    request.environ["wsgi.input"] = io.BytesIO(body)
    if form.get("Action") == "RunInstances":
        return launch(request, form)
    return Response.from_app(moto, request.environ, buffered=True)


def serve(environ: Any, start_response: Any) -> Any:
    with lock:
        answer = route(Request(environ))
        for instance in backend.all_instances():
            if instance.state == "terminated":
                lives[instance.id].setdefault("ended", time.time())
    return answer(environ, start_response)


def main() -> None:
    logging.getLogger("werkzeug").setLevel(logging.WARNING)
    add_user()
    InstanceResponse.describe_instances = describe  # type: ignore[method-assign]
    # moto would load these in the first termination, and be slower at it than the API is.
    for service in ["autoscaling", "elbv2"]:
        importlib.import_module(f"moto.{service}")
    for port in [PORT + 1, PORT]:
        server = make_server("127.0.0.1", port, serve, threaded=True)
        threading.Thread(target=server.serve_forever).start()


main()
