"""Tries each brain's key, address and model from here, and looks for its workers."""

import asyncio

from chiefbus.operations.doctor.findings import Finding
from schemas.brains import Brain, BrainError, SetupError
from schemas.settings import Settings
from schemas.status import BrainView, Status
from workers.brains.containment import contained
from workers.providers import catalog

CHECK_SECONDS = 20


async def check_brains(settings: Settings, status: Status | None) -> list[Finding]:
    in_use = {brain.name: brain for brain in (status.brains if status else ()) if brain.health != "unused"}
    names = sorted({*in_use, *settings.named_brains(), *catalog.servable(settings)})
    checks = (_check(name, settings, in_use.get(name), is_seen=status is not None) for name in names)
    return [finding for findings in await asyncio.gather(*checks) for finding in findings]


async def _check(name: str, settings: Settings, view: BrainView | None, *, is_seen: bool) -> list[Finding]:
    subject, workers = f"brain {name}", view.workers if view else 0
    if workers and name not in catalog.servable(settings):
        # Its key or its table is where its worker runs.
        findings = [
            Finding("skipped", subject, "Served, but not set up here. Run `chiefbus doctor` beside its worker.")
        ]
    else:
        findings = [await _try(name, subject, settings)]
    if view and view.cooldown and findings[0].level != "fault":
        findings.append(Finding("warning", subject, f"Cooling down: {view.cooldown.reason}"))
    if is_seen and not workers and findings[0].level == "ok":
        advice = catalog.how_to_serve(name, settings)
        findings = [Finding("fault" if view else "skipped", subject, "It is set up, but no worker serves it.", advice)]
    return findings


async def _try(name: str, subject: str, settings: Settings) -> Finding:
    try:
        brain = catalog.create(name, settings)
    except SetupError as error:
        return Finding("fault", subject, str(error))
    try:
        await contained(_check_and_close(brain), brain.config, CHECK_SECONDS)
    except BrainError as error:
        return Finding("fault", subject, str(error))
    if type(brain).check is Brain.check:
        return Finding("ok", subject, "It loads.")
    return Finding("ok", subject, f"It answers for {brain.config.model}." if brain.config.model else "It answers.")


async def _check_and_close(brain: Brain) -> None:
    try:
        await brain.check()
    finally:
        await brain.close()
