// Searches parts of logs on another core. The main thread looks up what it finds.
import { once } from 'node:events';
import type { MessagePort } from 'node:worker_threads';
import { searchParts, type Part, type PartOptions, type PartResult, type Send } from './part.js';

export interface HuntTask {
  parts: Part[];
  options: PartOptions;
  /** Takes a `Report`, and answers once that has been looked up. */
  port: MessagePort;
}

export type Report = Parameters<Send>;

/** Without a task it does nothing, which starts the thread. */
export default async function hunt(task?: HuntTask): Promise<PartResult | undefined> {
  if (!task) return undefined;
  const { parts, options, port } = task;
  let answered: Promise<unknown> | undefined;
  // One report is looked up while the next is gathered.
  async function send(...report: Report): Promise<void> {
    await answered;
    answered = once(port, 'message');
    port.postMessage(report);
  }
  return searchParts(parts, options, send).finally(() => port.close());
}
