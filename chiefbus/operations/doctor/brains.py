"""Tries each brain's key, address and model from here, and looks for its workers."""

import asyncio

from chiefbus.operations.doctor.findings import Finding
from schemas.brains import Brain, BrainError, SetupError
from schemas.settings import Settings
from schemas.status import BrainView, Status
from workers.brains.checks import CHECK_SECONDS, has_check
from workers.brains.containment import contained
from workers.providers import catalog


async def check_brains(settings: Settings, status: Status | None) -> list[Finding]:
    in_use = {brain.name: brain for brain in (status.brains if status else ()) if brain.health != "unused"}
    names = sorted({*in_use, *settings.named_brains(), *catalog.servable(settings)})
    checks = (_check(name, settings, in_use.get(name), is_seen=status is not None) for name in names)
    return [finding for findings in await asyncio.gather(*checks) for finding in findings]


async def _check(name: str, settings: Settings, view: BrainView | None, *, is_seen: bool) -> list[Finding]:
    subject, workers = f"brain {name}", view.workers if view else 0
    if view and (workers or view.last_served) and name not in catalog.servable(settings):
        # Its key or its table is where its worker runs.
        elsewhere = Finding("skipped", subject, "Served, but not set up here. Run `chiefbus doctor` beside its worker.")
        tried = elsewhere if workers else Finding("fault", subject, "No worker serves it.", view.advice)
    else:
        tried = await _try(name, subject, settings)
    if is_seen and not workers and tried.level == "ok":
        advice = catalog.how_to_serve(name, settings)
        return [Finding("fault" if view else "skipped", subject, "It is set up, but no worker serves it.", advice)]
    if not (view and workers):
        return [tried]
    findings = [tried] if tried.level == "fault" else _with_workers_word(tried, view)
    if view.context_advice:
        findings.append(Finding("warning", subject, view.context_advice))
    return findings


def _with_workers_word(tried: Finding, view: BrainView) -> list[Finding]:
    """A check that passes here outweighs nothing that the worker met: it has its own key, and sends whole turns."""
    if fault := view.fault:
        has_better_setup = tried.level == "ok" and fault.code == "brain_misconfigured"
        fix = "A check passes from here. If you have changed its key or settings, restart its worker."
        detail = f"It fails in its worker: {fault.reason}"
        return [Finding("fault", tried.subject, detail, fix if has_better_setup else fault.fix)]
    if view.cooldown:
        return [tried, Finding("warning", tried.subject, f"Cooling down: {view.cooldown.reason}")]
    return [tried]


async def _try(name: str, subject: str, settings: Settings) -> Finding:
    try:
        brain = catalog.create(name, settings)
    except SetupError as error:
        return Finding("fault", subject, str(error))
    try:
        await contained(_check_and_close(brain), brain.config, CHECK_SECONDS)
    except BrainError as error:
        return Finding("fault", subject, str(error))
    if not has_check(brain):
        return Finding("ok", subject, "It loads.")
    return Finding("ok", subject, f"It answers for {brain.config.model}." if brain.config.model else "It answers.")


async def _check_and_close(brain: Brain) -> None:
    try:
        await brain.check()
    finally:
        await brain.close()
