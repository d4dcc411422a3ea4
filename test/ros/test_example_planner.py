import subprocess
import sys
from pathlib import Path

PLANNER = Path(__file__).resolve().parents[2] / 'examples' / 'planner.py'


def plan():
    run = subprocess.run([sys.executable, PLANNER], capture_output=True, text=True)
    assert run.returncode == 0, run.stderr
    return run.stdout.splitlines()


def test_the_planner_learns_from_its_first_run_and_follows_a_procedure_once_approved(
    start_node, client
):
    start_node(allow_approvals=True)
    assert plan() == [
        'The north corridor is blocked',
        'The south corridor is clear',
        'Docking failed: lost the marker',
        'Docking failed after slowing down: lost the marker',
        'Docked after backing up',
    ]
    client.consolidate()
    procedure = client.procedures('dock')[0]
    assert procedure.steps == ['backing up']

    avoided, _, advice, docked = plan()
    assert avoided.startswith('Avoiding it: north corridor is blocked')
    assert advice.startswith('Following a lesson') and docked == 'Docked after backing up'

    client.approve(procedure.id, 'approved')
    _, _, advice, docked = plan()
    assert advice.startswith('Following a procedure') and docked == 'Docked after backing up'
    assert client.procedures('dock')[0].successes == procedure.successes + 1
    outcomes = client.outcomes('dock')
    assert (outcomes.failed, outcomes.succeeded) == (2, 3)
