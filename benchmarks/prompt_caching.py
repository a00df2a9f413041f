"""The dollars that prompt caching saves: 50 cases × 5 with a 5,000-token system prompt, on servers without `n`."""

import json
import os
import tempfile
import threading
import time
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import genai_prices

import promptreg as pr

CASE_COUNT, K, OUTPUT_TOKENS, LATENCY_S = 50, 5, 5, 0.1
SYSTEM_TEXT = "Route each ticket by what it needs. " * 556
MODELS = ["gpt-6-luna", "openai-responses:gpt-6-luna", "anthropic:claude-haiku-5-5"]


def iter_blocks(body):
    for content in [body.get("system", []), *(m["content"] for m in body.get("messages") or body["input"])]:
        yield from [{"text": content}] if isinstance(content, str) else content


def build_response(path, model, input_tokens, read_tokens, write_tokens):
    details = {"cached_tokens": read_tokens, "cache_write_tokens": write_tokens}
    if path.endswith("/completions"):
        usage = {"prompt_tokens": input_tokens, "completion_tokens": OUTPUT_TOKENS, "prompt_tokens_details": details}
        return {"model": model, "choices": [{"message": {"content": "ok"}, "finish_reason": "stop"}], "usage": usage}
    message = {"id": "1", "type": "message", "role": "assistant", "model": model}
    if path.endswith("/responses"):
        usage = {"input_tokens": input_tokens, "output_tokens": OUTPUT_TOKENS, "input_tokens_details": details}
        usage["output_tokens_details"] = {"reasoning_tokens": 0}
        content = [{"type": "output_text", "text": "ok", "annotations": []}]
        fields = {"id": "1", "object": "response", "created_at": 1, "model": model, "status": "completed"}
        return fields | {"output": [message | {"content": content}], "usage": usage}
    usage = {
        "input_tokens": input_tokens - read_tokens - write_tokens,
        "output_tokens": OUTPUT_TOKENS,
        "cache_read_input_tokens": read_tokens,
        "cache_creation_input_tokens": write_tokens,
    }
    return message | {"content": [{"type": "text", "text": "ok"}], "stop_reason": "end_turn", "usage": usage}


class BillingHandler(BaseHTTPRequestHandler):
    """Caches the text up to an explicit breakpoint. An entry is readable once its first response is sent."""

    def do_POST(self):
        body = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        if "n" in body:
            return self.send_json(400, {"error": {"message": "Unsupported parameter: 'n'", "param": "n"}})
        text = prefix = ""
        for block in iter_blocks(body):
            text += block["text"]
            prefix = text if block.keys() & {"prompt_cache_breakpoint", "cache_control"} else prefix
        read_tokens = len(prefix) // 4 if prefix in self.server.prefixes else 0
        tokens = len(text) // 4, read_tokens, len(prefix) // 4 - read_tokens
        time.sleep(LATENCY_S)
        self.server.prefixes.add(prefix)
        self.server.billed_tokens.append(tokens)
        return self.send_json(200, build_response(self.path.partition("?")[0], body["model"], *tokens))

    def send_json(self, status, data):
        self.send_response(status)
        self.send_header("Content-Type", "application/json")
        self.end_headers()
        self.wfile.write(json.dumps(data).encode())

    def log_message(self, *_):
        pass


def compute_cost(model, input_tokens, read_tokens=0, write_tokens=0):
    usage = genai_prices.Usage(
        input_tokens=input_tokens,
        cache_read_tokens=read_tokens,
        cache_write_tokens=write_tokens,
        output_tokens=OUTPUT_TOKENS,
    )
    return float(genai_prices.calc_price(usage, model.rpartition(":")[2]).total_price)


def measure_model(model):
    cases = [{"input": f"Ticket {index}: my parcel is a week late.", "expected": "ok"} for index in range(CASE_COUNT)]
    ThreadingHTTPServer.request_queue_size = 64
    with ThreadingHTTPServer(("127.0.0.1", 0), BillingHandler) as server, tempfile.TemporaryDirectory() as cache_dir:
        server.prefixes, server.billed_tokens = set(), []
        threading.Thread(target=server.serve_forever, daemon=True).start()
        url = f"http://127.0.0.1:{server.server_port}/v1"
        prompt = pr.Prompt(SYSTEM_TEXT, model=model, base_url=url, api_key_env="BENCHMARK_KEY")
        frame = pr.run(prompt, cases, K, cache_dir=cache_dir)
        server.shutdown()
    assert frame["passed"].sum() == CASE_COUNT * K, frame["error"].dropna().head(1)
    billed = sum(compute_cost(model, *tokens) for tokens in server.billed_tokens)
    uncached = sum(compute_cost(model, tokens[0]) for tokens in server.billed_tokens)
    print(f"| `{model}` | {uncached:.4f} | {billed:.4f} | {frame['cost_usd'].sum():.4f} | {billed / uncached:.3f} |")


if __name__ == "__main__":
    os.environ["BENCHMARK_KEY"] = "benchmark"
    print("| Model | Uncached, $ | Billed, $ | Reported, $ | Ratio |\n|---|---|---|---|---|")
    for name in MODELS:
        measure_model(name)
