"""A command's flags, in absl's syntax, with no global state."""

import difflib
import textwrap
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

from absl import flags

from algoperf.errors import InputError

CONFIG = "--config."


class Flags:
    def __init__(self, usage: str) -> None:
        self._values, self._help = flags.FlagValues(), [textwrap.dedent(usage).strip()]
        self.positional: list[str] = []
        self.overrides: dict[str, str] = {}

    def section(self, title: str) -> None:
        self._help.append(f"\n{title}:")

    def string(self, name: str, default: str | None, help: str) -> None:
        self._add(flags.DEFINE_string, name, default, help)

    def integer(self, name: str, default: int | None, help: str, least: int | None = None) -> None:
        self._add(flags.DEFINE_integer, name, default, help, lower_bound=least)

    def boolean(self, name: str, default: bool | None, help: str) -> None:
        self._add(flags.DEFINE_boolean, name, default, help)

    def choice(self, name: str, default: str | None, values: Sequence[str], help: str) -> None:
        self._add(
            flags.DEFINE_enum, name, default, f"{'|'.join(values)}. {help}", enum_values=values
        )

    def describe(self, label: str, help: str) -> None:
        self._help += [f"  {label}", textwrap.indent(textwrap.fill(help, 74), " " * 6)]

    def _add(
        self, define: Callable[..., Any], names: str, default: Any, help: str, **more: Any
    ) -> None:
        """`names` is the flag's name, and after a space its one-letter form if it has one."""
        name, _, short = names.partition(" ")
        define(name, default, help=help, short_name=short or None, flag_values=self._values, **more)
        suffix = "" if default in (None, False, "") else f" Default: {default}."
        self.describe(f"-{short}, --{name}" if short else f"--{name}", help + suffix)

    def parse(self, arguments: Sequence[str], positional: int = 0) -> None:
        """On `--help`, prints it and exits."""
        if {"--help", "--helpfull", "-h"} & set(arguments):
            print("\n".join(self._help))
            raise SystemExit(0)
        try:
            self.positional = self._values(["", *self._take_overrides(arguments)])[1:]
        except flags.UnrecognizedFlagError as error:
            close = difflib.get_close_matches(error.flagname, list(self._values), n=1)
            hint = f"Did you mean --{close[0]}?" if close else "See --help."
            raise InputError(f"unknown flag --{error.flagname}. {hint}") from None
        except flags.Error as error:
            raise InputError(str(error)) from None
        if extra := self.positional[positional:]:
            raise InputError(
                f"unexpected argument {extra[0]!r}. A true or false value needs an equals sign, "
                "as in --overwrite=false."
            )

    def _take_overrides(self, arguments: Sequence[str]) -> list[str]:
        others, remaining = [], iter(arguments)
        for argument in remaining:
            if argument.startswith(CONFIG):
                name, equals, value = argument.removeprefix(CONFIG).partition("=")
                self.overrides[name] = value if equals else next(remaining, "")
            else:
                others.append(argument)
        return others

    def __getitem__(self, name: str) -> Any:
        return self._values[name].value

    def required(self, name: str) -> str:
        if not self[name]:
            raise InputError(f"--{name} is required. See --help.")
        return str(self[name])

    def names(self, name: str) -> list[str]:
        """Of a required flag that lists them with commas."""
        return list(dict.fromkeys(each.strip() for each in self.required(name).split(",")))

    def path(self, name: str) -> Path | None:
        if self[name] == "":  # An unset shell variable, most likely. It must not mean the default.
            raise InputError(f"--{name} is empty. Give a path, or leave the flag out.")
        return None if self[name] is None else Path(self[name]).expanduser()

    def as_dict(self) -> dict[str, Any]:
        values = {self._values[name].name: self[name] for name in self._values}
        return values | {f"config.{name}": text for name, text in self.overrides.items()}
