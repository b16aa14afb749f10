"""Options that several commands share."""

from dataclasses import dataclass
from pathlib import Path
from typing import Annotated

from cyclopts import Parameter

ConfigFile = Annotated[Path | None, Parameter(env_var="DRAGOMAN_CONFIG", help="A TOML config file.")]
DataDir = Annotated[
    Path | None, Parameter(env_var="DRAGOMAN_DATA_DIR", help="Where the gateway keeps its data.")
]
Url = Annotated[
    str | None, Parameter(env_var="DRAGOMAN_URL", help="A gateway elsewhere; set DRAGOMAN_ADMIN_KEY too.")
]
Flag = Annotated[bool, Parameter(negative="", show_default=False)]


@Parameter(name="*", group="Gateway and output")
@dataclass(frozen=True, kw_only=True)
class Common:
    data_dir: DataDir = None
    url: Url = None
    json: Annotated[Flag, Parameter(help="Print JSON.")] = False
    csv: Annotated[Flag, Parameter(help="Print CSV.")] = False


DEFAULTS = Common()
