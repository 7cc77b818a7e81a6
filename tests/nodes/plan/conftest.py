import pytest

from mullover import plan_execute_reflect


@pytest.fixture
def make(serve):
    """A graph whose planner and reflector follow scripts, and the endpoints of its three roles."""

    def build(plans, reviews, tools, answers=("The answer",), **options):
        planner, reflector, model = serve(*plans), serve(*reviews), serve(*answers)
        roles = {"planner": planner.model(), "reflector": reflector.model()}
        return (
            plan_execute_reflect(model.model(), tools, **roles, **options),
            planner,
            reflector,
            model,
        )

    return build
