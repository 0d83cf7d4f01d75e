// Uses each feature with the official TypeScript SDK, and prints what it got as JSON.
import { Client } from "@modelcontextprotocol/sdk/client/index.js";
import { StreamableHTTPClientTransport } from "@modelcontextprotocol/sdk/client/streamableHttp.js";

const [url, token] = process.argv.slice(2);
const requestInit = { headers: { Authorization: `Bearer ${token}` } };
const client = new Client({ name: "live-test", version: "1.0.0" });
await client.connect(new StreamableHTTPClientTransport(new URL(url), { requestInit }));

const progress = [];
const onprogress = (step) => progress.push(step.progress);
const called = await client.callTool({ name: "count" }, undefined, { onprogress });
const read = await client.readResource({ uri: "note://one" });
const got = await client.getPrompt({ name: "greet", arguments: { tone: "kind" } });
const { completion } = await client.complete({
  ref: { type: "ref/prompt", name: "greet" },
  argument: { name: "tone", value: "c" },
});
console.log(
  JSON.stringify({
    resource: read.contents[0].text,
    prompt: got.messages[0].content.text,
    completion: completion.values,
    progress,
    result: called.content[0].text,
  }),
);
await client.close();
