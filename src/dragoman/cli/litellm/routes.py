"""LiteLLM's model groups, fallbacks and aliases, as routes."""

from typing import Any

from dragoman.catalog.config import RoutingConfig
from dragoman.cli.litellm.deployments import Deployment, Table
from dragoman.cli.litellm.knowledge import knowledge
from dragoman.cli.litellm.reading import Section

_ANY = "*"


class Routes:
    def __init__(self, deployments: list[Deployment], router: Section, settings: Section) -> None:
        self._router = router
        groups: dict[str, list[Deployment]] = {}
        for each in deployments:
            if "*" not in each.model:
                groups.setdefault(each.group, []).append(each)
        self._named = list(groups)
        self._passing = {each.group: each.provider_name for each in deployments if each.model == "*"}
        self._groups = {name: _weights(group) for name, group in groups.items()}
        self._strategy = self._read_strategy()
        self._aliases = self._read_aliases()
        self._fallbacks: dict[str, list[str]] = {}
        for section in (router, settings):
            self._read_fallbacks(section)

    def _read_strategy(self) -> str:
        stated = (self._router.text("routing_strategy") or "simple-shuffle").lower()
        if stated not in knowledge().strategies:
            self._router.note("routing_strategy", "Dragoman lacks this one, so calls are spread by weight")
        return knowledge().strategies.get(stated, "weighted")

    def _leads_to_models(self, name: str) -> bool:
        """A name that only a wildcard entry serves becomes a group, though not a route."""
        prefix, _, model = name.partition("/")
        provider = self._passing.get(f"{prefix}/*")
        if provider and model and model.isprintable() and not set(model) & set("*$"):
            self._groups.setdefault(name, {f"{provider}/{model}": 1})
        return name in self._groups

    def _read_aliases(self) -> dict[str, str]:
        section, aliases = self._router.section("model_group_alias"), {}
        for name, value in section.values.items():
            target = section.section(name).text("model") if isinstance(value, dict) else section.text(name)
            if target and self._leads_to_models(target) and name.isprintable():
                aliases[name] = target
            else:
                section.note(name, "not converted; it leads to no model that was converted")
        return aliases

    def _read_fallbacks(self, section: Section) -> None:
        self._add_fallbacks(section, "default_fallbacks", _ANY, section.items("default_fallbacks"))
        for field in ("fallbacks", "context_window_fallbacks"):
            for entry in section.items(field):
                for group, names in entry.items() if isinstance(entry, dict) else [(_ANY, entry)]:
                    self._add_fallbacks(
                        section, field, str(group), names if isinstance(names, list) else [names]
                    )
        if section.values.get("context_window_fallbacks"):
            section.note(
                "context_window_fallbacks",
                "these now stand in after any failure, as well as for long prompts",
            )

    def _add_fallbacks(self, section: Section, field: str, group: str, names: list[Any]) -> None:
        if group != _ANY and group not in self._named and group not in self._aliases:
            section.note(field, f"not converted for {group}, which is no model that was converted")
            return
        for name in names:
            if not isinstance(name, str | int | float):
                section.note(field, f"a fallback of {group} is not converted; expected a model's name")
            elif self._leads_to_models(target := self._aliases.get(str(name), str(name))):
                self._fallbacks.setdefault(group, []).append(target)
            else:
                section.note(field, f"{name} is left out, as it is no model that was converted")

    def tables(self) -> dict[str, Table]:
        names = {name: name for name in self._named} | self._aliases
        return {name: self._route(name, group) for name, group in names.items()}

    def _route(self, name: str, group: str) -> Table:
        """Fallbacks are spelled out, as LiteLLM's may lead in a circle and our routes may not."""
        weights, chain = dict(self._groups[group]), [group, *self._fallbacks.get(name, ())]
        for each in chain:
            chain += [
                later
                for later in self._fallbacks.get(each, self._fallbacks.get(_ANY, []))
                if later not in chain
            ]
            weights |= {member: 0 for member in self._groups[each] if member not in weights}
        route: Table = {"models": list(weights)}
        if sum(map(bool, weights.values())) > 1:
            route["strategy"] = self._strategy
            if self._strategy != "weighted" and not all(weights.values()):
                self._router.note(
                    "routing_strategy", f"{name} is spread by weight, so that its fallbacks stay last"
                )
                route["strategy"] = "weighted"
            if route["strategy"] == "weighted":
                route["weights"] = list(weights.values())
        if len(weights) > RoutingConfig().max_attempts:
            route["max_attempts"] = len(weights)
        return route


def _weights(group: list[Deployment]) -> dict[str, float]:
    """Those of the lowest `order` share calls by `weight`, else `rpm`, else `tpm`. The rest have weight 0."""
    orders = [each.params.number("order") for each in group]
    ranks = [float("inf") if order is None else order for order in orders]
    first = [each for each, rank in zip(group, ranks, strict=True) if rank == min(ranks)]
    shares = [each.params.number("weight", 0, 1e9) or 0 for each in first]
    for limit in ("rpm", "tpm"):
        if len(first) > 1 and not any(shares):
            shares = [each.params.number(limit, 0, 1e9) or 0 for each in first]
            for each, share in zip(first, shares, strict=True):
                if share:
                    each.params.note(limit, "became a weight, and is not enforced as a limit")
    weights: dict[str, float] = {}
    for each, share in sorted(zip(first, shares, strict=True), key=lambda pair: not pair[1]):
        weights[each.member] = weights.get(each.member, 0) + (share if any(shares) else 1)
    for _, each in sorted(zip(ranks, group, strict=True), key=lambda pair: pair[0]):
        weights.setdefault(each.member, 0)
    return weights
