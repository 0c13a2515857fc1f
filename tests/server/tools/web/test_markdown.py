"""What a page shows reaches the model with its meaning, or is named as left out."""

import pytest

from harness_server.tools.web.markdown import _convert


@pytest.mark.parametrize(
    ("html", "wanted"),
    [
        ("10<sup>6</sup> H<sub>2</sub>O 2<sup>n-1</sup>", "10^6 H_2O 2^(n-1)"),
        ("<div role=tabpanel hidden><pre>pip install x</pre></div>", "```\npip install x\n```"),
        ("<nav><a href=2>Next</a></nav><p>Text", "Text\n\n[The page's navigation:]\n\n[Next](http://h/2)"),
        ("<a href=2 aria-label=Next><svg><path/></svg></a>", "[Next](http://h/2)"),
        ("<iframe src=demo></iframe>", "[Embedded iframe, not fetched: http://h/demo]"),
        ("<video><source src=a.mp4></video>", "[Embedded video, not fetched: http://h/a.mp4]"),
        ("<svg><text>API</text><text>DB</text></svg>", "[Drawing, with the labels: API; DB]"),
        ("<math><mn>1</mn><mn>2</mn><annotation>\\frac12</annotation></math>", "$\\frac12$"),
        ("<math><msup><mn>2</mn><mn>8</mn></msup></math>", "<math><msup><mn>2</mn><mn>8</mn></msup></math>"),
        ("<details><summary>Port</summary>8080</details><footer>1</footer>", "Port\n\n8080\n\n1"),
        ("<table><tr><td>1<td><pre>if a:\n  b</pre></table>", "1\n\n```\nif a:\n  b\n```"),
        ("<table><tr><td><table><tr><th>a<tr><td>b</table></table>", "| a |\n| --- |\n| b |"),
        ("<select><option>1<option>2</select>", "1 2"),
        ("<input readonly value='npm i x'><input type=hidden value=y>", "npm i x"),
        ("<ul><li><input type=checkbox checked>a<li><input type=checkbox>b</ul>", "- [x] a\n- [ ] b"),
        ("<template shadowrootmode=open><p>Shown</p></template><template>Not</template>", "Shown"),
        (
            "<table><tr><th>a<th>b<th>c<tr><td rowspan=2>x<td>1<td rowspan=2>y<tr><td>str | None</table>",
            "| a | b | c |\n| --- | --- | --- |\n| x | 1 | y |\n| x | str \\| None | y |",
        ),
        (
            "<title>App</title><div id=root></div><script src=app.js></script>",
            "Title: App\n\n[The page has scripts, which fetch does not run. They may add more text.]",
        ),
    ],
)
def test_no_part_is_dropped_or_changes_its_meaning(html, wanted):
    assert _convert(html.encode(), "http://h/", "") == wanted
