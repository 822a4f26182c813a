import pytest

import streamer
from streamer.core.graph_file import bundled_graphs
from streamer.core.plan import Plan

SOURCE = '[nodes.source]\nuses = "counter"\ncount = 3\n'


def node(name, uses, feeds):
    return f'[nodes.{name}]\nuses = "{uses}"\nfrom = "{feeds}"\n'


@pytest.mark.parametrize("name", bundled_graphs())
def test_bundled_graphs_name_their_nodes_after_their_topics(name):
    plan = Plan(streamer.load(name))
    assert {topic: feed.node for topic, feed in plan.topics.items()} == {t: t for t in plan.topics}


@pytest.mark.parametrize(
    ("text", "complaint"),
    [
        ("", "has no nodes"),
        ("[nodes.a\n", "not valid TOML"),
        ('[node.a]\nuses = "counter"', "Did you mean 'nodes'"),
        ("[nodes.a]\ncount = 3", "uses = "),
        ('[nodes.a]\nuses = "countr"', "Did you mean 'counter'"),
        ('[nodes.a]\nuses = "nowhere:thing"', "No module named 'nowhere'"),
        ('[nodes.a]\nuses = "math:pi"', "neither a function nor"),
        ('[nodes.a]\nuses = "subscribe"', "'topic' has no default"),
        ('[nodes.a]\nuses = "discard"', "Nothing is connected to its input 'message'"),
        ('[nodes.a]\nuses = "discard"\nfrom = 0', "`from` in"),
        (SOURCE + "size_byte = 1", "Did you mean 'size_bytes'"),
        (SOURCE + "size_bytes = -1", "'size_bytes' cannot be -1"),
        (SOURCE + "size_bytes = true", "'size_bytes' cannot be True"),
        (SOURCE + "queue = 0", "source.queue must be"),
        (SOURCE + node("b", "discard", "sorce"), "Did you mean 'source'"),
        (SOURCE + node("b", "discard", "source.raw"), "no output 'raw'"),
        (SOURCE + node("b", "counter", "source"), "takes no `from`"),
        (SOURCE + node("b", "kinect2.depth", "source"), "takes KinectRaw, but source gives Count"),
        (
            SOURCE + node("b", "passthrough", "source") + node("c", "kinect2.depth", "b"),
            "but b gives Count",
        ),
        (node("a", "passthrough", "b") + node("b", "passthrough", "a"), "cycle: a -> b -> a"),
        (SOURCE + '[topics]\nout = "nothing"', "Topic 'out'"),
        (SOURCE + '[topics]\n"../out" = "source"', "cannot name a topic"),
    ],
)
def test_a_bad_graph_is_refused_with_its_cause(tmp_path, text, complaint):
    (tmp_path / "graph.toml").write_text(text)
    with pytest.raises(streamer.UsageError, match=complaint):
        Plan(streamer.load(tmp_path / "graph.toml"))


def test_a_file_saved_on_windows_reads_the_same(tmp_path):
    (tmp_path / "graph.toml").write_text(SOURCE, encoding="utf-8-sig", newline="\r\n")
    assert len(list(streamer.stream(streamer.load(tmp_path / "graph.toml")))) == 3


def test_a_module_beside_the_graph_file_is_found(tmp_path):
    (tmp_path / "beside_the_graph.py").write_text(
        "from streamer.core.basic import Count\n"
        "def odd(count: Count) -> Count | None:\n"
        "    return count if count.index % 2 else None\n"
    )
    (tmp_path / "graph.toml").write_text(SOURCE + node("odd", "beside_the_graph:odd", "source"))
    graph = streamer.load(tmp_path / "graph.toml", set={"source.count": 6})
    assert [each.index for each in streamer.stream(graph)] == [1, 3, 5]


def test_several_inputs_are_bound_by_name():
    graph = streamer.Graph()
    graph.add("left", "events.input")
    graph.add("right", "events.input")
    with pytest.raises(streamer.UsageError, match="Did you mean 'right'"):
        graph.bind("left=a.raw", "rigt=b.raw")
    with pytest.raises(streamer.UsageError, match="'right' has nothing to open"):
        graph.bind("left=a.raw")
    graph.bind("left=a.raw", "right=x=1.raw")
    assert [entry.parameters["source"] for entry in graph.nodes.values()] == ["a.raw", "x=1.raw"]
