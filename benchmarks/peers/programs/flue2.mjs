// Flue 2 at its quickest: a plain script with no bundler, one provider, and state in memory.
import { anthropicProvider } from '@earendil-works/pi-ai/providers/anthropic';
import { init, useModel, useSandbox } from '@flue/runtime';
import { local, start } from '@flue/runtime/node';

function Worker() {
  useModel('anthropic/claude-sonnet-5');
  useSandbox(local());
  return 'Work on the repository.';
}

const provider = anthropicProvider();
const baseUrl = process.env.ANTHROPIC_BASE_URL;
const models = provider.getModels().map((model) => ({ ...model, baseUrl }));
const flue = await start({ agents: [Worker], providers: [{ ...provider, getModels: () => models }] });
const worker = init(Worker, { id: 'benchmark' });
const reply = await worker.read(await worker.dispatch(process.argv[2]));
console.log(reply.text);
await flue.stop();
