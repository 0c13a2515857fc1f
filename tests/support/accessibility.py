"""Checks a page with axe-core, and that it fits its window."""

from pathlib import Path

AXE = Path(__file__).parents[1] / "clients/web/node_modules/axe-core/axe.min.js"
FINDINGS = """async () => {
  const { violations } = await axe.run({ resultTypes: ["violations"], preload: false });
  return violations
    .filter(({ impact }) => impact === "serious" || impact === "critical")
    .flatMap(({ id, nodes }) => nodes.map((n) => `${id}: ${n.html.slice(0, 160)}: ${n.failureSummary}`));
}"""
# Code and tables may scroll sideways in a box of their own. The page and its main area may not.
OVERFLOW = """() => {
  const width = document.documentElement.clientWidth;
  const boxed = (node) => {
    const parent = node.parentElement;
    if (parent.matches("body, main, .scroll") || parent.querySelector("main")) return false;
    return getComputedStyle(parent).overflowX !== "visible" || boxed(parent);
  };
  const outside = [...document.body.querySelectorAll("*")].filter((node) => {
    const box = node.getBoundingClientRect();
    return box.width > 1 && box.right > width + 1 && node.checkVisibility() && !boxed(node);
  });
  const scrolling = [...document.querySelectorAll("html, main, .scroll")]
    .filter((node) => node.scrollWidth > node.clientWidth + 1);
  return [...outside.slice(0, 5), ...scrolling]
    .map((node) => `overflows: ${node.cloneNode().outerHTML.slice(0, 160)}`);
}"""


async def assert_fits(page):
    found = await page.evaluate(OVERFLOW)
    assert not found, "\n".join(found)


async def assert_accessible(page, schemes=("light", "dark")):
    """Fails on axe's serious and critical findings, in each colour scheme, and on horizontal overflow."""
    # The debugger evaluates axe, so the page's content security policy stays on.
    if not await page.evaluate("'axe' in window"):
        await page.evaluate(f"() => {{ {AXE.read_text()} }}")
    found = await page.evaluate(OVERFLOW)
    before = await page.evaluate("matchMedia('(prefers-color-scheme: dark)').matches ? 'dark' : 'light'")
    for scheme in schemes:
        await page.emulate_media(color_scheme=scheme)
        found += [f"{scheme}: {each}" for each in await page.evaluate(FINDINGS)]
    await page.emulate_media(color_scheme=before)
    assert not found, "\n".join(found)
