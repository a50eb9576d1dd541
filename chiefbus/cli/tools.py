"""An operator's command for the household's tools."""

import typer

from chiefbus.cli.common import Config, group, load_settings, print_table, printable, run

app = group()
tools = group("List the tools of the MCP servers and the shell.")
app.add_typer(tools, name="tools")


@tools.command("list")
def list_tools(config: Config = None) -> None:
    """Each tool, whether it asks, and who may use it. It starts each server to find out, and needs nothing running."""
    from chiefbus.operations.tools import listed_name, try_sources, users_of
    from chiefbus.runtime import logs

    settings = load_settings(config)
    logs.configure("error")
    trials = run(try_sources(settings))
    rows = [
        (
            offer.tool.name,
            "write" if offer.is_write else "read",
            "yes" if offer.asks else "no",
            ", ".join(users_of(offer.group, settings)) or "nobody",
        )
        for trial in trials
        for offer in trial.offers
    ]
    empty = "No tool is offered." if trials else "No tool is set up. Add [mcp.NAME] or [shell] to chiefbus.toml."
    print_table(("tool", "kind", "asks", "may be used by"), rows, empty)
    for trial in trials:
        if trial.card.problem:
            typer.echo(printable(f"chiefbus: {listed_name(trial.group)}: {trial.card.problem}"), err=True)
    raise typer.Exit(0 if all(trial.card.state == "ready" for trial in trials) else 1)
