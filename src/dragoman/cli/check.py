"""`dragoman check`."""

import asyncio
from collections.abc import Sequence
from pathlib import Path

import msgspec

from dragoman.catalog.catalog import Catalog
from dragoman.catalog.config import Config, nearest
from dragoman.catalog.presets import presets
from dragoman.catalog.providers import LOCAL
from dragoman.cli import places
from dragoman.cli.output import print_json
from dragoman.cli.probes import Finding, Probe
from dragoman.cli.setup import load_catalog
from dragoman.cli.terminal import PARTLY_DONE, CommandError, one_line
from dragoman.gateway.pipeline import Gateway

_USUAL_NAME = "dragoman.toml"


def run_check(
    chosen: Sequence[str], path: Path | None, *, offline: bool, spend: bool, timeout: float, as_json: bool
) -> int:
    if chosen and chosen[0].lower().endswith(".toml"):
        path, chosen = Path(chosen[0]), chosen[1:]
    try:
        config, catalog = load_catalog(path)
    except CommandError as error:
        if as_json:
            print_json([msgspec.to_builtins(Finding("config", "failed", str(error)))])
        raise
    for name in chosen:
        if name not in catalog.providers:
            raise CommandError(
                f"no provider named {name!r} is switched on; {nearest(name, catalog.providers)}"
            )
    findings = _of_config(path, catalog)
    if not offline:
        findings += asyncio.run(_probe(config, catalog, chosen or sorted(catalog.providers), spend, timeout))
    if as_json:
        print_json(msgspec.to_builtins(findings))
    else:
        _show(findings)
    return PARTLY_DONE if any(finding.status == "failed" for finding in findings) else 0


def _of_config(path: Path | None, catalog: Catalog) -> list[Finding]:
    summary = f"{path} is valid" if path else "no file; the defaults and the environment apply"
    keys = ", ".join(each.key_variables[0] for each in list(presets().providers.values())[:3])
    hint = (
        f"only the embedded models are on; set a key such as {keys}"
        if set(catalog.providers) == {LOCAL}
        else None
    )
    if not path and Path(_USUAL_NAME).is_file():
        hint = f"{_USUAL_NAME} is read only with --config or DRAGOMAN_CONFIG, by `serve` too"
    return [
        Finding("config", "ok", summary, hint),
        *(Finding("config", "warning", each, "set that provider's key") for each in catalog.warnings),
    ]


async def _probe(
    config: Config, catalog: Catalog, names: Sequence[str], spend: bool, timeout: float
) -> list[Finding]:
    gateway = Gateway(catalog, places.models_dir(), config)
    try:
        probes = [
            Probe(gateway, keyed) for name in names for keyed in catalog.providers[name].with_each_key()
        ]
        found = await asyncio.gather(*(probe.run(spend, timeout) for probe in probes))
    finally:
        await gateway.close()
    return [finding for findings in found for finding in findings]


def _show(findings: list[Finding]) -> None:
    width = max(len(finding.subject) for finding in findings)
    for finding in findings:
        print(f"{finding.status:<7}  {finding.subject:<{width}}  {one_line(finding.message)}")
        if finding.hint:
            print(f"{'':<{width + 11}}hint: {one_line(finding.hint)}")
