"""The admin API, with requests that schemathesis draws from its OpenAPI description."""

from typing import Any

import hypothesis
import schemathesis

from fuzz.harness import Broken, Target
from fuzz.serving import judge
from tests.support.gateway import Gateway
from tests.support.provider import MockProvider


def _without_webhooks(value: Any) -> Any:
    """The gateway would call an address that was made up."""
    if isinstance(value, dict):
        return {name: _without_webhooks(each) for name, each in value.items() if name != "webhook_url"}
    return list(map(_without_webhooks, value)) if isinstance(value, list) else value


class AdminTarget(Target):
    """An input is an operation's number and a seed."""

    def inputs(self, random: Any) -> Any:
        while True:
            for operation in self.seeds:
                yield b"%s %d" % (operation, random.getrandbits(32))


def target(gateway: Gateway, _: MockProvider) -> Target:
    schema = schemathesis.openapi.from_dict(_without_webhooks(gateway.get("/admin/openapi.json").json))
    operations = [each.ok() for each in schema.get_all_operations()]
    made: dict[str, str] = {}  # The latest record of each kind, so that changes reach one.

    def send(case: Any) -> None:
        case.body, kind = _without_webhooks(case.body), case.path.removesuffix("/{id}")
        if case.method == "PATCH" and kind in made:
            case.path_parameters = {"id": made[kind]}
        response = case.call(base_url=gateway.url, headers={"authorization": f"Bearer {gateway.key}"})
        story = f"{case.method} {case.path} {case.path_parameters!a} {case.query!a} {case.body!a}"
        judge(gateway, response.status_code, story, f"{case.method} {case.path}")
        if response.status_code == 200:
            try:
                case.operation.validate_response(response)
            except (AssertionError, BaseExceptionGroup) as error:
                raise Broken(f"undescribed-{case.method}{kind.replace('/', '-')}", repr(error)) from None
            if case.method == "POST" and "id" in response.json():
                made[kind] = response.json()["id"]

    def check(data: bytes) -> None:
        number, seed = map(int, data.split())
        settings = hypothesis.settings(
            max_examples=15,
            database=None,
            deadline=None,
            phases=[hypothesis.Phase.generate],
            suppress_health_check=list(hypothesis.HealthCheck),
            report_multiple_bugs=False,
        )
        operation, modes = operations[number], schemathesis.GenerationMode
        mode = modes.NEGATIVE if operation.body and seed % 3 == 0 else modes.POSITIVE
        test = hypothesis.given(operation.as_strategy(generation_mode=mode))(lambda case: send(case))
        hypothesis.seed(seed)(settings(test))()

    return AdminTarget(check, [b"%d" % number for number in range(len(operations))])
