from concurrent.futures import ThreadPoolExecutor

import pytest

from memory_node.ros.client import MemoryClient
from memory_node.ros.process import NodeProcess

WHY = 'Why was there an oil spill?'  # No cause is recorded, so `ask` is uncertain.


def test_ask_turns_to_the_model_only_when_it_is_uncertain(open_with_model, server):
    memory = open_with_model()
    memory.remember('oil spill', kind='event')
    assert (memory.ask('Was there an oil spill?').verdict, server.requests) == ('found', [])
    server.replies[WHY] = {'call': 'recall', 'about': 'spill', 'place': '', 'order': 'latest'}
    answer = memory.ask(WHY)
    assert (answer.verdict, 'language model' in answer.understood) == ('uncertain', True)


@pytest.mark.parametrize('model', [{'language_model': 'chat'}, {'text_model': 'server:embed'}])
def test_the_node_answers_others_while_a_question_waits_for_the_server(
    server, store, ros_domain, model
):
    settings = {'store': str(store), 'text_model': 'none', 'image_model': 'none'}
    settings |= {'language_url': server.url, 'language_timeout': 600.0, **model}
    with NodeProcess(settings) as node, MemoryClient(timeout=60) as client:
        node.wait_until_active()
        client.remember('oil spill', kind='event')
        client.flush()
        server.fault = 'silent'
        server.asked.clear()
        with ThreadPoolExecutor() as pool:
            waiting = pool.submit(client.ask, WHY)
            assert server.asked.wait(60)
            assert not client.state('door').known
            assert not waiting.done()
            server.fault = 503
            server.ended.set()
            assert waiting.result().verdict == 'uncertain'
