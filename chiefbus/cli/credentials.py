"""An operator's commands for PINs and tokens."""

import sys
from typing import TYPE_CHECKING, Annotated

import typer

from chiefbus.cli.common import Config, fail, group, load_settings, operate, print_table

if TYPE_CHECKING:
    from schemas.settings import Household

TokenName = Annotated[str, typer.Argument(metavar="NAME", help="What to call the token, such as the app's name.")]

app = group()
pin = group("PINs, with which people log in.")
token = group("Tokens, for apps and jobs on other machines.")
app.add_typer(pin, name="pin")
app.add_typer(token, name="token")


def _require_member(household: "Household", person: str) -> None:
    if not household.has(person):
        known = ", ".join([household.owner, *household.people])
        fail(f"{person} is not in this household ({known}). Add them to household.people.")


@pin.command("set")
def set_pin(person: Annotated[str, typer.Argument(metavar="PERSON")], config: Config = None) -> None:
    """Set a person's PIN, typed or piped in. It ends their sessions."""
    from chiefbus.door import pins

    _require_member(load_settings(config).household, person)
    if sys.stdin.isatty():
        chosen = typer.prompt("PIN", hide_input=True, confirmation_prompt=True).strip()
    else:
        chosen = sys.stdin.readline().removeprefix("\ufeff").strip()
    if not (pins.SHORTEST <= len(chosen) <= pins.LONGEST and chosen.isprintable()):
        fail(f"A PIN has {pins.SHORTEST} to {pins.LONGEST} printable characters.")
    operate(config, lambda bus: bus.credentials.set_pin_hash(person, pins.hash_pin(chosen)))
    print(f"Set the PIN of {person}.")


@token.command()
def add(
    name: TokenName,
    person: Annotated[str | None, typer.Option(metavar="P", help="Whom it speaks for. [default: the owner]")] = None,
    automated: Annotated[bool, typer.Option("--automated", help="For a job: it can never enter the room.")] = False,
    metrics: Annotated[bool, typer.Option("--metrics", help="For Prometheus: it reads only /metrics.")] = False,
    config: Config = None,
) -> None:
    """Make a token and print it, this once."""
    from schemas.records import Credential

    household = load_settings(config).household
    _require_member(household, person := person or household.owner)
    if not (0 < len(name) <= 64 and name.isprintable()):
        raise typer.BadParameter("a token's name has 1 to 64 printable characters")
    credential = Credential(name=name, person=person, automated=automated, metrics=metrics)
    if not (secret := operate(config, lambda bus: bus.credentials.add_token(credential))):
        fail(f"A token named {name} exists. Revoke it first, or choose another name.")
    print(secret)
    print("Keep this token: it is not shown again.", file=sys.stderr)


@token.command("list")
def list_tokens(config: Config = None) -> None:
    """The tokens' names and powers."""
    rows = [
        (
            each.name,
            each.person,
            "metrics" if each.metrics else "automated" if each.automated else "full",
            each.created_at,
        )
        for each in operate(config, lambda bus: bus.credentials.tokens())
    ]
    print_table(("name", "person", "kind", "created"), rows, "There are no tokens.")


@token.command()
def revoke(name: TokenName, config: Config = None) -> None:
    """End a token at once, on every door."""
    if not operate(config, lambda bus: bus.credentials.revoke_token(name)):
        fail(f"No token is named {name}. See `chiefbus token list`.")
    print(f"Revoked {name}.")
