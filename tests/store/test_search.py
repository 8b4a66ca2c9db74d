"""Full-text search over stored runs."""

import json

from tests.support.model_server import bash
from tests.support.runs import workbench
from tests.support.stored import search, store_conversation
from workbench.agent.user_tasks import RunCommand


async def test_search_finds_messages_calls_and_results_in_any_case(runs, store):
    await runs.complete(["Größe foo.bar(", bash('echo $((6*7))-"quoted" # 日本')], prompt="The 50% _x*")
    kinds = {event.seq: event.type for event in runs.events}
    found = {
        text: [kinds[hit.seq] for hit in search(store, text)]
        for text in ("gröSSE", "GRÖßE", "o.bar(", '"quo', "42-q", "日本", "Ö", "%", "x*", "^", "zzz")
    }
    reply, result, prompt = ["reply.finished"], ["tool.finished"], ["user.message"]
    assert list(found.values()) == [[], reply, reply, reply, result, reply, reply, prompt, prompt, [], []]


def test_every_hit_in_a_thousand_runs_is_reached(store, home, folder):
    def with_word(number):
        return f"Message {number} says needle 日本." if number == 1 else "Hay."

    wanted = set()
    for number in range(1000):
        has_word = number % 20 == 0 or number == 1
        run_id = store_conversation(home, folder, 2, with_word if has_word else str, when=1e9 + number)
        wanted |= {(run_id, 3)} if has_word else set()
    store.update_search()
    for text in ("needle", "日本"):
        hits = store.search.hits(text, 7)
        while page := store.search.hits(text, 7, hits[-1].place):
            hits += page
        assert sorted((hit.run, hit.seq) for hit in hits) == sorted(wanted)
        assert {hit.snippet for hit in hits} == {with_word(1)}


async def test_runs_search_finds_a_command_that_the_user_ran(runs):
    run = await runs.start("Hello.")
    await run.wait()
    await run.resume(RunCommand("true # typed after a bang"))
    await run.wait()
    (called,) = runs.of_type("user.called")
    hit = json.loads(workbench("runs", "search", "after a bang", "--json").out)
    assert (hit["run"], hit["seq"]) == (run.log.id, called.seq)


def test_a_text_that_only_has_all_the_trigrams_is_no_hit(store, home, folder):
    texts = ["bcd, then abc", "and ABCD"]
    runs = [store_conversation(home, folder, 1, lambda number, text=text: text) for text in texts]
    assert [hit.run for hit in search(store, "abcd")] == runs[1:]
    assert store.search.runs_with_all(["abcd"], dict.fromkeys(runs, "")) == runs[1:]
