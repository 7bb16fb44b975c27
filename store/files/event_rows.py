"""Checks event files, and leaves their events in the workspace's table `events`."""

from collections.abc import Sequence
from pathlib import Path

from engine.errors import NextbuyError
from engine.events import REFUND, UNDATED, Behaviors, now
from store.catalogue import MAX_PRICE
from store.files.cells import CELL_MACROS, Cells, Check, fault, first_problem
from store.files.names import EVENT_FIELDS, EVENT_SYNONYMS, Layout, plain
from store.files.options import EventOptions, FileOptions
from store.files.rejects import Rejects
from store.files.report import FileReport, StagedEvents
from store.files.source import read_table
from store.files.times import define_moment, time_checks
from store.files.workspace import Workspace, literal
from store.values import MAX_QUANTITY, MAX_VALUE

SHOWN_NAMES = 30
IGNORED = ""

# store.identity.identity(), in SQL. A test holds the two together.
IDENTITY_MACRO = """
CREATE OR REPLACE MACRO identity(user_id, item_id, event, kind, value, repeat) AS
    ('0x' || md5(concat_ws(chr(31), user_id, item_id, event, kind, value, repeat))[:15])::BIGINT
"""
_EVENTS = """
CREATE OR REPLACE TABLE events (
    "at" BIGINT, identity BIGINT, user_id TEXT, item_id TEXT, event TEXT, trusted BOOLEAN, guest_id TEXT,
    event_id TEXT, quantity INTEGER, value DOUBLE, order_id TEXT, recommendation_id TEXT,
    exported_from BIGINT)
"""


def stage_events(
    workspace: Workspace,
    paths: Sequence[Path],
    behaviors: Behaviors,
    reading: FileOptions,
    options: EventOptions,
) -> StagedEvents:
    """Read and check every file. Raises NextbuyError if any may not be imported."""
    if options.event and "event" in reading.columns:
        raise NextbuyError("--event and --column event=... both say what each row is. Give one of them.")
    fields = {
        name: aliases for name, aliases in EVENT_FIELDS.items() if not (options.event and name == "event")
    }
    layout = Layout(
        fields, [name for name in ("user_id", "item_id", "event") if name in fields], reading.columns
    )
    stage = _Stage(workspace, behaviors, options)
    rejects = Rejects(workspace, reading.rejects)
    for path in paths:
        table = read_table(workspace, path, layout, reading)
        cells = Cells(workspace, table, layout.match(table.headers), reading)
        if options.until and "timestamp" not in cells:
            raise NextbuyError(
                f"--until needs times, and {path} has none. Name them with --column timestamp=COLUMN."
            )
        rows = stage.parse(cells)
        stage.staged.files.append(FileReport.of(path, rows, table.headers, cells.columns))
        rejects.collect(path, table)
        workspace.run("DROP TABLE raw")
        stage.keep_good_rows()
    staged = stage.finish()
    staged.bad_rows = rejects.count
    rejects.settle(staged.rows + staged.ignored + staged.after_until, _advise_on_names(staged, behaviors))
    return staged


def list_unknown_names(staged: StagedEvents) -> str:
    return ", ".join(
        f"{name[:60]!r} ({count:,})" for name, count in staged.unknown_names.most_common(SHOWN_NAMES)
    )


def _advise_on_names(staged: StagedEvents, behaviors: Behaviors) -> str:
    if not staged.unknown_names:
        return ""
    return (
        f"Unknown event names: {list_unknown_names(staged)}.\n"
        f"Map each to one of {', '.join(behaviors.codes)} with --map-event NAME=EVENT, "
        "leave it out with --ignore-event NAME, or set NEXTBUY_BEHAVIORS."
    )


def _define_event_names(workspace: Workspace, behaviors: Behaviors, options: EventOptions) -> None:
    """Define the macro event_named(text): one of the shop's events, IGNORED, or null."""
    meanings: dict[str, str] = {}
    for group in map(str.split, EVENT_SYNONYMS):
        ours = [name for name in behaviors.codes if plain(name) in map(plain, group)]
        meanings |= dict.fromkeys(group, ours[0]) if ours else {}
    known = {
        plain(name): meaning
        for name, meaning in (meanings | {name: name for name in behaviors.codes}).items()
    }
    for name in filter(None, (options.event, *options.renamed.values())):
        if plain(name) not in known:
            raise NextbuyError(
                f"There is no event {name!r}. Use one of {', '.join(behaviors.codes)}, "
                "or set NEXTBUY_BEHAVIORS."
            )
    chosen = dict.fromkeys(options.ignored, IGNORED) | {
        name: known[plain(to)] for name, to in options.renamed.items()
    }
    in_order = [*chosen.items(), *((name, name) for name in behaviors.codes), *meanings.items()]
    loosely = " ".join(f"WHEN plain({literal(name)}) THEN {literal(meaning)}" for name, meaning in in_order)
    workspace.run(f"CREATE OR REPLACE MACRO event_named(name) AS CASE plain(name) {loosely} END")


class _Stage:
    """Takes one file after another from `raw`, through `parsed`, to `events`."""

    def __init__(self, workspace: Workspace, behaviors: Behaviors, options: EventOptions) -> None:
        self.workspace, self.behaviors, self.options = workspace, behaviors, options
        self.staged = StagedEvents()
        self.clock = now()
        workspace.run(f"{CELL_MACROS} {IDENTITY_MACRO}; {_EVENTS}")
        _define_event_names(workspace, behaviors, options)
        define_moment(workspace, options.time_format, options.timezone)
        self.in_time = "true"
        if options.until:
            if (until := workspace.value(f"SELECT moment({literal(options.until)})")) is None:
                raise NextbuyError(
                    f"--until {options.until!r} is not a time. Write it as in 2026-11-03T09:30:00Z."
                )
            self.in_time = f"submitted < {until}"

    def parse(self, cells: Cells) -> int:
        """Make the table `parsed`, in which each bad row has a problem, and count its rows."""
        name = literal(self.options.event) if self.options.event else f"coalesce({cells.cell('event')}, '')"
        guest = cells.optional("anonymous_id")
        user = (
            f"coalesce({cells.optional('user_id')}, {guest})"
            if "anonymous_id" in cells
            else cells.text("user_id")
        )
        paid = ", ".join(map(literal, (self.behaviors.names[-1], REFUND)))
        line_total = "round(price * coalesce(quantity, 1), 6)"
        wanted = f"event IS DISTINCT FROM {literal(IGNORED)} AND {self.in_time}"  # others need not be sound
        self.workspace.run(f"""
            CREATE OR REPLACE TABLE names AS
            SELECT name, event_named(name) AS event FROM (SELECT DISTINCT {name} AS name FROM raw);

            CREATE OR REPLACE TABLE parsed AS
            SELECT position, user_id, item_id, name, event, submitted, event_id, order_id, recommendation_id,
                   quantity, guest_id, exported_identity, exported_from, trusted,
                   coalesce(value, if(event IN ({paid}), {line_total}, NULL)) AS value,
                   CASE WHEN damage IS NOT NULL OR ({wanted})
                        THEN {first_problem(self._checks(cells))} END AS problem
            FROM (SELECT *, {user} AS user_id, {cells.text("item_id")} AS item_id,
                         moment({cells.optional("timestamp")}) AS moment,
                         coalesce(moment, {UNDATED}) AS submitted,
                         {cells.optional("event_id")} AS event_id, {cells.optional("order_id")} AS order_id,
                         {cells.optional("recommendation_id")} AS recommendation_id,
                         {cells.number("quantity")} AS quantity, {cells.number("value")} AS value,
                         {cells.number("price")} AS price, {cells.text("nextbuy_guest_id")} AS guest_id,
                         try_cast({cells.cell("nextbuy_identity")} AS BIGINT) AS exported_identity,
                         try_cast({cells.cell("nextbuy_position")} AS BIGINT) AS exported_from,
                         {cells.cell("nextbuy_trusted")} IS DISTINCT FROM 'false' AS trusted
                  FROM {cells.filled_rows} JOIN names ON name = {name})""")
        return int(self.workspace.value("SELECT count(*) FROM parsed"))

    def _checks(self, cells: Cells) -> list[Check]:
        checks = [
            Check("name = ''", "'event is empty'"),
            fault("event IS NULL", "event", "is not a name that Nextbuy knows", "name"),
            *cells.id_checks("user_id", "user_id", required=True),
            *cells.id_checks("item_id", "item_id", required=True),
            *time_checks(cells.optional("timestamp"), "moment", self.clock, self.options.time_format),
            *cells.number_checks("quantity", "quantity", MAX_QUANTITY),
            fault(
                "quantity < 1 OR quantity % 1 <> 0",
                "quantity",
                "is not a whole number from 1 up",
                cells.cell("quantity"),
            ),
            *cells.number_checks("value", "value", MAX_VALUE),
            *cells.number_checks("price", "price", MAX_PRICE),
            *cells.id_checks("nextbuy_guest_id", "guest_id"),
        ]
        for field in ("event_id", "order_id", "recommendation_id"):
            checks += cells.id_checks(field, field)
        return checks

    def keep_good_rows(self) -> None:
        """Count what became of each row of `parsed`, and move the good ones on, with their identities."""
        staged = self.staged
        for name, event, in_time, good, count in self.workspace.rows(f"""
            SELECT name, event, {self.in_time}, problem IS NULL, count(*) FROM parsed
            GROUP BY 1, 2, 3, 4 ORDER BY event IS NULL, count(*) DESC, name LIMIT 10_000"""):
            if not good:
                staged.unknown_names.update({name: count} if name and event is None else {})
            elif event == IGNORED:
                staged.ignored += count
            elif not in_time:
                staged.after_until += count
            else:
                staged.names[name, event] += count
        self.workspace.run(f"""
            INSERT INTO events
            SELECT least(submitted, {self.clock}),
                   CASE WHEN exported_identity IS NOT NULL THEN exported_identity
                        WHEN exported_from IS NOT NULL
                            THEN identity(user_id, item_id, event, 'row', submitted, exported_from)
                        WHEN event_id IS NOT NULL THEN identity(user_id, item_id, event, 'id', event_id, 0)
                        ELSE identity(user_id, item_id, event, 'at', submitted, repeat) END,
                   user_id, item_id, event, trusted, guest_id, event_id, quantity, value, order_id,
                   recommendation_id, exported_from
            FROM (SELECT *, row_number() OVER equal_rows - 1 AS repeat
                  FROM parsed WHERE problem IS NULL AND event <> {literal(IGNORED)} AND {self.in_time}
                  WINDOW equal_rows AS (
                      PARTITION BY user_id, item_id, event, submitted, event_id ORDER BY position));
            DROP TABLE parsed""")

    def finish(self) -> StagedEvents:
        staged = self.staged
        [(staged.rows, staged.undated, staged.first_at, staged.last_at)] = self.workspace.rows(f"""
            SELECT count(*), count(*) - count(dated), min(dated), max(dated)
            FROM (SELECT nullif("at", {UNDATED}) AS dated FROM events)""")
        return staged
