"""Shiny's side: one connection of one tab."""

import asyncio
from collections.abc import Callable
from typing import Any

from shiny import App, Inputs, Outputs, Session, reactive, render, ui

from poolboost.app import screens
from poolboost.app.tab import Tab

_POLL_SECONDS = 0.15


def shiny_app(tabs: dict[str, Tab], new_tab: Callable[[], Tab]) -> App:
    def opened(wanted: str, reloaded: bool) -> Tab:
        """A duplicated browser tab asks for the same state as its original, and gets a copy."""
        tab = tabs.get(wanted) or new_tab()
        if tab.open_pages and not reloaded:
            tab = tab.duplicate()
        tabs[tab.id] = tab
        tab.open_pages += 1
        return tab

    def server(input: Inputs, _output: Outputs, session: Session) -> None:
        tab: Tab | None = None
        version = reactive.value(0)
        progress = reactive.value("")

        def redraw() -> None:
            with reactive.isolate():
                version.set(version() + 1)
            show_progress()

        def show_progress() -> None:
            with reactive.isolate():
                if tab is not None and (text := screens.status(tab)) != progress():
                    progress.set(text)

        @reactive.effect
        @reactive.event(input.event)
        def respond() -> None:
            nonlocal tab
            event: dict[str, Any] = input.event()
            if tab is None:
                tab = opened(str(event.get("tab")), bool(event.get("reloaded")))
            # Values from a screen that has since been redrawn would undo what redrew it.
            if event.get("version") == version():
                tab.edit(event.get("values") or {})
            if event["action"] != "edit":
                tab.act(event["action"], str(event.get("argument")))
                redraw()

        async def watch() -> None:
            """Shiny's `invalidate_later` would print a traceback whenever a click overtook it."""
            while True:
                await asyncio.sleep(_POLL_SECONDS)
                if tab is not None and tab.busy:
                    async with reactive.lock():
                        # Redrawing a form for another step's run would move the cursor.
                        if tab.follow_up() & {tab.step, "file", "example"}:
                            redraw()
                        show_progress()
                        await reactive.flush()

        watching = asyncio.create_task(watch())

        @render.ui
        def screen() -> ui.HTML:
            number = version()
            return ui.HTML(screens.screen(tab, number) if tab else "")

        @render.ui
        def status() -> ui.HTML:
            return ui.HTML(progress())

        def leave() -> None:
            watching.cancel()
            if tab is not None:
                tab.open_pages -= 1

        session.on_ended(leave)

    return App(_page(), server)


def _page() -> ui.TagList:
    tags = ui.tags
    return ui.TagList(
        ui.head_content(
            tags.title("poolboost"),
            tags.meta(name="viewport", content="width=device-width, initial-scale=1"),
            tags.link(rel="icon", href="data:,"),
            tags.link(rel="stylesheet", href="report.css"),
            tags.link(rel="stylesheet", href="static/app.css"),
            tags.script(src="static/app.js", defer=True),
        ),
        (
            tags.main(
                tags.p(id="notice", role="alert"),
                ui.output_ui("screen"),
                ui.output_ui("status", aria_live="polite"),
            )
        ),
    )
