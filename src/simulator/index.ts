// A stand-in for the vendor's service, written from its API documents. It shares no code with the product.
import { z } from 'zod';
import { Clock } from './clock.js';
import { FamilyFeeds } from './family-feeds.js';
import { faultSchema } from './faults.js';
import { Fleet } from './fleet.js';
import { Management } from './management.js';
import { bodyOf, control, HttpError, type Route } from './protocol.js';
import { RECEIVERS, type ReceiverType } from './receivers/index.js';
import type { SimulatedReceiver } from './receivers/receiver.js';
import { Samples } from './samples.js';
import { SimulatedServer, type ListenOptions } from './server.js';
import { SharingGroup } from './sharing-group.js';
import { UrlNotifications } from './url-notifications.js';
import { UrlReports } from './url-reports.js';
import { Usage } from './usage.js';
import { WIRE_NAMES, type WireNames } from './wire-names.js';

export interface SimulatorOptions extends ListenOptions, Partial<WireNames> {
  seed?: number;
  /** The words that are not given one by one. */
  wireNames?: keyof typeof WIRE_NAMES;
  username?: string;
  password?: string;
}

const clockChange = z.strictObject({ set: z.number().optional(), freeze: z.number().optional(), advance: z.number().optional() });

const restatement = z.strictObject({
  day: z.iso.date(),
  username: z.string().nullable(),
  products: z.record(z.string(), z.strictObject({ queries: z.int(), bytes: z.int().optional() })),
});

/** The simulated cloud and appliances. They have no data until a test or `populate` adds some. */
export class Simulator {
  readonly clock = new Clock();
  readonly feeds: FamilyFeeds;
  readonly notifications: UrlNotifications;
  readonly urls: UrlReports;
  readonly samples: Samples;
  readonly management: Management;
  readonly usage: Usage;
  readonly fleet: Fleet;
  readonly sharing: SharingGroup;
  readonly cloud: SimulatedServer;
  readonly receivers: SimulatedReceiver[] = [];
  readonly credentials: { username: string; password: string };

  private constructor(private readonly options: SimulatorOptions) {
    const { seed = 1, wireNames = 'neutral', username = 'simulated', password = 'not-a-secret' } = options;
    const { envelope, pathWord, labelHeader, cloudName } = { ...WIRE_NAMES[wireNames], ...options };
    const token = 'simulatedWorkerTokenNotASecret00';
    this.fleet = new Fleet(this.clock, { seed, pathWord, labelHeader, cloudName, token }, options.host);
    this.sharing = new SharingGroup(this.clock);
    this.credentials = { username, password };
    this.feeds = new FamilyFeeds(this.clock, seed, envelope);
    this.notifications = new UrlNotifications(this.clock, seed, envelope);
    this.urls = new UrlReports(this.clock, seed, envelope, this.notifications.analysed);
    this.samples = new Samples(envelope);
    this.management = new Management(this.clock, envelope, username);
    this.usage = new Usage(this.clock, seed, envelope, this.management);
    const routes = [this.feeds, this.notifications, this.urls, this.samples, this.management, this.usage].flatMap(
      (api) => api.routes,
    );
    this.cloud = new SimulatedServer(this.clock, [...routes, ...this.controls()], (authorization) => {
      if (authorization !== `Basic ${Buffer.from(`${username}:${this.credentials.password}`).toString('base64')}`)
        throw new HttpError(401, 'bad credentials');
    });
  }

  static async start(options: SimulatorOptions = {}): Promise<Simulator> {
    const simulator = new Simulator(options);
    await simulator.cloud.listen(options);
    await simulator.sharing.server.listen({ host: options.host });
    return simulator;
  }

  /** Starts a stand-in for a destination, on a free port. */
  async addReceiver(type: ReceiverType): Promise<SimulatedReceiver> {
    const receiver = new RECEIVERS[type](this.clock);
    await receiver.server.listen({ host: this.options.host });
    this.receivers.push(receiver);
    return receiver;
  }

  async close(): Promise<void> {
    await Promise.all([
      this.cloud.close(),
      this.fleet.close(),
      ...[this.sharing, ...this.receivers].map(({ server }) => server.close()),
    ]);
  }

  private controls(): Route[] {
    return [
      control('POST', 'faults', (call) => this.cloud.faults.add(bodyOf(call, faultSchema))),
      control('DELETE', 'faults', () => this.cloud.faults.clear()),
      control('GET', 'served', () => ({
        detections: this.feeds.served(),
        shared_urls: [...this.urls.shared],
        tasks: this.fleet.workers.flatMap((worker) => worker.history.map((task) => worker.information(task))),
      })),
      control('POST', 'usage', (call) => {
        const { day, username, products } = bodyOf(call, restatement);
        this.usage.restate(day, username, products);
      }),
      control('POST', 'clock', (call) => {
        const { set, freeze, advance = 0 } = bodyOf(call, clockChange);
        if (set !== undefined) this.clock.set(set);
        if (freeze !== undefined) this.clock.freeze(freeze);
        this.clock.advance(advance);
        return { now: this.clock.now() };
      }),
    ];
  }
}
