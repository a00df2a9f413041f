"""Two ways to gate on known pass rates: a loopback server for `gate`, and simulated sources for `Procedure`."""

import asyncio
import socket
import threading
from contextlib import contextmanager

import numpy as np
from aiohttp import web

import promptreg as pr
from promptreg.comparison.pairing import Outcomes
from promptreg.decision.controls import ControlSource
from promptreg.decision.procedure import CaseLabels, Procedure
from promptreg.decision.source import count_passes
from promptreg.suite.policy import GateTier, Slices

K = 5


def create_suite(case_count, kinds=None, **gate_policy):
    """Create gate-tier cases whose input is their index, and whose expected output is "ok"."""
    cases = [{"id": f"c{index}", "input": str(index), "expected": "ok", "tier": "gate"} for index in range(case_count)]
    if kinds is not None:
        cases = [case | {"kind": kind} for case, kind in zip(cases, kinds, strict=True)]
    return pr.Suite(cases, tiers={"gate": gate_policy})


class ReplayServer:
    """Responds "ok" with the probability `get_rates(system_text)[case_index]`, and counts the trials that it serves."""

    def __init__(self, get_rates, supports_multi_choice, rng):
        self.get_rates, self.supports_multi_choice, self.rng = get_rates, supports_multi_choice, rng
        self.url, self.trial_count = None, 0

    def create_prompt(self, text, temperature):
        return pr.Prompt(text, model="replay", base_url=self.url, temperature=temperature)

    async def handle_completion(self, request):
        body = await request.json()
        system_text, case_index = (message["content"] for message in body["messages"])
        choice_count = body.get("n", 1) if self.supports_multi_choice else 1
        self.trial_count += choice_count
        passed = self.rng.random(choice_count) < self.get_rates(system_text)[int(case_index)]
        choices = [{"message": {"content": "ok" if is_pass else "no"}, "finish_reason": "stop"} for is_pass in passed]
        return web.json_response({"model": "replay", "choices": choices})


@contextmanager
def start_server(get_rates, supports_multi_choice, rng):
    server, app, loop = ReplayServer(get_rates, supports_multi_choice, rng), web.Application(), asyncio.new_event_loop()
    app.router.add_post("/v1/chat/completions", server.handle_completion)
    runner = web.AppRunner(app, access_log=None)
    with socket.create_server(("127.0.0.1", 0)) as listener:
        server.url = f"http://127.0.0.1:{listener.getsockname()[1]}/v1"
        loop.run_until_complete(runner.setup())
        loop.run_until_complete(web.SockSite(runner, listener).start())
        thread = threading.Thread(target=loop.run_forever, daemon=True)
        thread.start()
        try:
            yield server
        finally:
            asyncio.run_coroutine_threadsafe(runner.cleanup(), loop).result()
            loop.call_soon_threadsafe(loop.stop)
            thread.join()
            loop.close()


class SimulatedControlSource(ControlSource):
    """Samples independent trials from `control_rates` (control × case), and from `base_rates` for the baseline."""

    def __init__(self, base_rates, control_rates, rng):
        self.base_rates, self.control_rates, self.rng = base_rates, control_rates, rng
        self.control_count = len(control_rates)

    def sample_controls(self, controls, cases, trial):
        return Outcomes((self.rng.random(len(cases)) < self.control_rates[controls, cases]).astype(float))

    def sample_sensitivity(self, controls, cases, trials):
        rates = np.stack([self.base_rates[cases], self.control_rates[controls, cases]])
        return count_passes((self.rng.random((*rates.shape, len(trials))) < rates[..., None]).astype(float))


def simulate_gate(source, control_rates, kinds=None):
    """Return the `ProcedureResult` of a `SimulatedTrialSource`, with controls, under the default policy."""
    case_count = source.rates.shape[1]
    kinds = np.full(case_count, "all") if kinds is None else np.asarray(kinds)
    labels = CaseLabels(np.full(case_count, "gate"), kinds, np.zeros(case_count, bool))
    controls = SimulatedControlSource(source.rates[0], control_rates, source.rng)
    return Procedure(source.sample_initial_screening(K), labels, GateTier(), Slices(), source, controls).run()
