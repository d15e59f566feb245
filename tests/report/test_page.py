"""The page in Chromium, with made-up reports."""

from contextlib import ExitStack
from dataclasses import replace

import pytest

from batchyard.views.results import Entry
from batchyard.why.facts import Evidence
from support.browser import PHONE, PROGRAM, chromium, opened, saved
from support.programs import require
from support.reports import (
    LAUNCH,
    failed_report,
    good_report,
    job_report,
    large_report,
    live_report,
    wide_report,
    with_tasks,
)

pytestmark = pytest.mark.slow

MARKUP = """</script></title><img src=x onerror="document.title='run'"><b class=planted>&amp; {{ 7*7 }}<!--"""
# How many pixels of a lane have exactly the colour of a state.
PAINTED = """(canvas, state) => {
  const colour = getComputedStyle(canvas).getPropertyValue(`--${state}`);
  const channels = colour.match(/\\w\\w/g).map((hex) => parseInt(hex, 16));
  const [wanted] = new Uint32Array(Uint8Array.of(...channels, 255).buffer);
  const { data } = canvas.getContext("2d").getImageData(0, 0, canvas.width, canvas.height);
  return new Uint32Array(data.buffer).filter((pixel) => pixel << 8 === wanted << 8).length;
}"""

SHOWN = """({
  rows: document.querySelectorAll("#task-table tbody tr").length,
  folded: document.querySelectorAll("details:not([open])").length,
})"""


@pytest.fixture(scope="module")
def browser():
    require(PROGRAM)
    with chromium() as started:
        yield started


@pytest.fixture
def view(browser, tmp_path):
    """Opens a report. The test fails if the page has an error, breaks its policy or asks for anything."""
    pages = []

    def open_report(report, **settings):
        path = saved(report, tmp_path / f"{len(pages)}.html")
        pages.append(stack.enter_context(opened(browser, path, **settings)))
        return pages[-1]

    with ExitStack() as stack:
        yield open_report
    assert [trouble for page in pages for trouble in page.troubles] == []


def column(page, style):
    return page.locator(f"#task-table td.{style}").all_inner_texts()


def painted(page, process, state):
    return page.locator(f"canvas[aria-label^='{process}:']").evaluate(PAINTED, state)


def is_as_wide_as_the_screen(page):
    return page.evaluate("document.documentElement.scrollWidth") == page.viewport_size["width"]


def test_a_phone_has_the_four_answers_on_its_first_screen_even_without_the_script(view):
    report = good_report()
    page = view(report, **PHONE, java_script_enabled=False)

    answers = page.locator(".answer").all_inner_texts()
    assert answers[::2] == ["Succeeded", f"${report.cost.usd:.2f}"]
    assert answers[1] == f"{report.record.seconds // 3600:.0f}h {report.record.seconds // 60 % 60:.0f}m"
    assert answers[3] == "312 files"
    box = page.locator(".answers").bounding_box()
    assert box["y"] + box["height"] < PHONE["viewport"]["height"]
    assert page.locator("#timeline .no-script").is_visible()
    assert "STAR_ALIGN" in page.locator("#cost tbody tr").first.inner_text()


def test_a_failure_is_explained_marked_and_listed_first_and_a_phone_sorts_by_memory(view):
    report = failed_report()
    page = view(report, **PHONE)

    assert page.locator("section").first.get_attribute("id") == "cause"
    assert "ran out of memory" in page.locator("#cause").inner_text()
    assert column(page, "name")[0] == "MARKDUPLICATES (liver_0007)"
    assert painted(page, "MARKDUPLICATES", "failed") > 0 == painted(page, "FASTQC", "failed")
    assert painted(page, "STAR_ALIGN", "retried")
    assert is_as_wide_as_the_screen(page)

    largest = max(report.tasks[0], key=lambda task: task.peak_memory_mib or 0)
    page.get_by_role("button", name="Peak memory").click()
    assert column(page, "name")[0] == f"STAR_ALIGN ({largest.sample})"
    assert page.locator("td.peak").first.is_visible()


def test_a_live_run_shows_waits_and_reclaims_in_light_and_dark(view):
    page = view(live_report())

    assert "so far" in page.locator(".answers").inner_text()
    for scheme in ("light", "dark"):
        page.emulate_media(color_scheme=scheme)
        page.evaluate("new Promise(done => requestAnimationFrame(() => requestAnimationFrame(done)))")
        assert all(painted(page, "STAR_ALIGN", state) for state in ("waiting", "running"))
        assert painted(page, "TRIMGALORE", "reclaimed")


def test_tasks_are_filtered_sorted_paged_and_opened_by_keyboard(view):
    report = good_report(samples=5)
    page = view(report)
    slowest = max(report.tasks[0], key=lambda task: task.seconds)

    def tab_to(text):
        for _ in range(60):
            page.keyboard.press("Tab")
            if page.evaluate("document.activeElement.id || document.activeElement.innerText") == text:
                return
        pytest.fail(f"Tab does not reach {text}")

    tab_to("search")
    page.keyboard.type("_0005 star")
    assert column(page, "state-column") == ["succeeded"]
    assert page.locator(".lane button").all_inner_texts() == ["STAR_ALIGN"]
    page.keyboard.type("x")
    assert page.locator("#shown").inner_text() == "Nothing matches the filters."
    for name in ("clear", "Ran"):
        tab_to(name)
        page.keyboard.press("Enter")
    assert page.locator("[aria-sort=descending]").inner_text() == "Ran"

    tab_to(f"STAR_ALIGN ({slowest.sample})")
    page.keyboard.press("Enter")
    assert slowest.workdir in page.get_by_role("dialog").inner_text()
    page.keyboard.press("Escape")
    tab_to("next")
    page.keyboard.press("Space")
    assert page.locator("#shown").inner_text() == "16 to 30 of 40"


def test_a_lane_narrows_the_tasks_and_a_line_opens_its_task(view):
    report = good_report()
    page = view(report)

    page.select_option("#state", "reclaimed")
    assert len(column(page, "name")) == len(report.reclaims) == 3
    page.locator(".lane button", has_text="TRIMGALORE").click()
    (name,) = column(page, "name")
    page.locator("canvas[aria-label^=TRIMGALORE]").click()
    assert page.locator("#details-title").inner_text() == name


def test_the_pause_before_a_resume_is_not_drawn(view):
    good, day_ms = good_report(), 86_400_000
    times = ("submitted_ms", "started_ms", "ended_ms")
    later = [row._replace(**{at: getattr(row, at) + day_ms for at in times}) for row in good.tasks[0][:1]]
    page = view(replace(good, tasks=[good.tasks[0], later]))

    assert " to 4h " in page.locator("canvas").first.get_attribute("aria-label")
    page.select_option("#attempt", "2")
    assert column(page, "name") == ["FASTQC (liver_0001)"]


def test_a_resumed_job_opens_on_each_rows_final_state_and_keeps_its_earlier_tries(view):
    page = view(job_report())

    assert page.locator("#shown").inner_text() == "1 to 15 of 30"
    assert column(page, "name") == [f"liver_{row:02}" for row in range(15)]
    assert set(column(page, "state-column")) == {"succeeded"}
    page.check("#earlier")
    assert page.locator("#shown").inner_text() == "1 to 15 of 42"
    page.click("#clear", force=True)
    page.select_option("#state", "failed")
    assert column(page, "state-column") == ["failed\nearlier try"] * 12


def test_paper_has_every_row_column_and_folded_part(view):
    page = view(job_report(), **PHONE)
    page.evaluate(f"addEventListener('beforeprint', () => window.printed = {SHOWN})")

    page.pdf()
    assert page.evaluate("printed") == {"rows": 30, "folded": 0}
    assert page.evaluate(SHOWN) == {"rows": 15, "folded": 1}
    page.emulate_media(media="print")
    assert page.locator("#task-table th:visible").count() == 8


@pytest.mark.parametrize("settings", [{}, PHONE])
def test_81_processes_have_whole_labels_and_filters_beside_the_table(view, settings):
    page = view(wide_report(), **settings)
    labels = page.locator(".lane button")

    assert len(set(labels.all_text_contents())) == 81
    assert labels.evaluate_all("all => all.every(label => label.scrollWidth <= label.clientWidth)")
    assert is_as_wide_as_the_screen(page)
    page.locator("#search").scroll_into_view_if_needed()
    top = page.locator("#search").bounding_box()["y"]
    assert 0 < page.locator("#task-table").bounding_box()["y"] - top < 200
    page.fill("#search", "hisat2 faidx")
    assert len(column(page, "name")) == labels.count() == 3
    assert page.input_value("#timeline-search") == "hisat2 faidx"
    assert page.locator("#search").bounding_box()["y"] == pytest.approx(top, abs=2)


def test_what_users_wrote_stays_text(view):
    failed = failed_report()
    fields = ("process", "sample", "queue", "job_id", "workdir")
    task = failed.tasks[0][0]._replace(**dict.fromkeys(fields, MARKUP))
    launch = LAUNCH.replace(name=MARKUP, params={"title": MARKUP, "long": "x" * 500})
    report = replace(
        with_tasks(failed, [task]),
        record=failed.record.replace(launch=launch, owner="\u202eMARKUP\ud800"),
        why=replace(failed.why, cause=f"`{MARKUP}` {MARKUP}", evidence=(Evidence("log", MARKUP),)),
        folders=[Entry(MARKUP, 1, 1)],
        outdir=MARKUP,
        not_read=[MARKUP],
        what_ran={"Parameters": [(MARKUP, MARKUP), ("long", "x" * 500)]},
    )
    page = view(report, **PHONE)
    page.locator("td.name button").click()

    assert page.title() == f"{MARKUP}: failed"
    assert page.locator("img, .planted").count() == 0
    for part in (
        "h1",
        ".answers",
        "#not-read",
        ".lead",
        ".evidence",
        "#lanes",
        "#cost",
        "#usage",
        "#repeat",
        "dialog",
    ):
        assert MARKUP in page.locator(part).text_content(), part
    assert r"\u202eMARKUP\ud800" in page.locator(".byline").inner_text()
    assert is_as_wide_as_the_screen(page)


def test_the_policy_stops_markup_that_got_past_the_escaping(browser, tmp_path):
    path = saved(good_report(samples=1), tmp_path / "report.html")
    planted = "<script>document.title = 'run'</script><h1 style='display: none'>"
    path.write_text(path.read_text().replace("<h1>", planted))

    with opened(browser, path) as page:
        assert page.title() == "liver-cohort: succeeded"
        assert page.locator("h1").is_visible()
        assert sum("Content Security Policy" in trouble for trouble in page.troubles) == 2


def test_50000_tasks_are_under_5_mb_and_each_can_be_found(view, tmp_path):
    report = large_report()
    page = view(report)

    assert (tmp_path / "0.html").stat().st_size < 5_000_000
    assert page.locator("#shown").inner_text() == "1 to 15 of 50,000"
    page.fill("#search", report.tasks[0][-1].job_id)
    assert column(page, "name") == ["BIGWIG (liver_6250)"]
