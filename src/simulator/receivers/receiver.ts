import { z } from 'zod';
import type { Clock } from '../clock.js';
import { faultSchema } from '../faults.js';
import { bodyOf, control, type Route } from '../protocol.js';
import { SimulatedServer } from '../server.js';

const itemFault = z.strictObject({
  /** The fault applies to items whose text contains this. */
  text: z.string().default(''),
  times: z.number().min(1).default(1),
  /** 400 refuses an item for good. Only Elasticsearch can answer a single item of a batch with another status. */
  status: z.int().min(400).max(599).default(400),
});

/** One indicator, withdrawal or finding, as it was accepted. */
export interface Item {
  id: string;
  type: 'indicator' | 'withdrawal' | 'finding';
  version: number;
  document: unknown;
}

const LOGGED_ITEMS = 100_000;

/** What the stand-ins for the destinations have in common. */
export abstract class SimulatedReceiver {
  readonly server: SimulatedServer;
  /** The most recent items, oldest first. */
  readonly received: Item[] = [];
  /** The item with the highest version under each id. */
  readonly latest = new Map<string, Item>();
  private itemFaults: z.infer<typeof itemFault>[] = [];

  constructor(clock: Clock) {
    const controls = [
      control('POST', 'faults', (call) => this.server.faults.add(bodyOf(call, faultSchema))),
      control('POST', 'item-faults', (call) => this.failItems(bodyOf(call, itemFault))),
      control('DELETE', 'faults', () => this.clearFaults()),
      control('GET', 'held', () => ({ indicators: this.held('indicator'), findings: this.held('finding') })),
    ];
    this.server = new SimulatedServer(clock, [...this.routes(), ...controls], () => undefined);
  }

  /** The keys that a config needs to deliver here, apart from `name`. */
  abstract get settings(): Record<string, string>;

  protected abstract routes(): Route[];

  held(type: Item['type']): Item[] {
    return [...this.latest.values()].filter((item) => item.type === type);
  }

  failItems(fault: z.input<typeof itemFault>): void {
    this.itemFaults.push(itemFault.parse(fault));
  }

  clearFaults(): void {
    this.server.faults.clear();
    this.itemFaults = [];
  }

  /** The status of the fault that this item triggers, if any. */
  protected faultOf(text: string): number | undefined {
    const fault = this.itemFaults.find((one) => one.times > 0 && text.includes(one.text));
    if (fault) fault.times--;
    return fault?.status;
  }

  /** Returns false if a later version, or this one, is held already. */
  protected accept(item: Item): boolean {
    if (this.received.push(item) > 2 * LOGGED_ITEMS) this.received.splice(0, LOGGED_ITEMS);
    const isNewer = item.version > (this.latest.get(item.id)?.version ?? -Infinity);
    if (isNewer) this.latest.set(item.id, item);
    return isNewer;
  }
}
