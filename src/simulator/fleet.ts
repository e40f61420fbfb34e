import type { Clock } from './clock.js';
import type { SimulatedServer } from './server.js';
import { simulatedHub, SimulatedWorker, type ApplianceOptions } from './worker.js';

/** An entry of the config's `workers`. */
export interface ApplianceAddress {
  name: string;
  kind: 'worker' | 'hub' | 'manager';
  url: string;
  token: string;
}

/** The simulated appliances. Each listens on a port of its own. */
export class Fleet {
  readonly workers: SimulatedWorker[] = [];
  readonly addresses: ApplianceAddress[] = [];
  private readonly servers: SimulatedServer[] = [];
  private timer?: NodeJS.Timeout;

  constructor(
    private readonly clock: Clock,
    private readonly shared: Omit<ApplianceOptions, 'name'>,
    private readonly host?: string,
  ) {}

  async addWorker(name = `worker-${this.workers.length + 1}`): Promise<SimulatedWorker> {
    const worker = new SimulatedWorker(this.clock, { ...this.shared, name });
    this.workers.push(worker);
    await this.listen(name, 'worker', worker.server);
    return worker;
  }

  /** Adds a Hub in front of the Workers that have been added so far. */
  addHub(): Promise<SimulatedServer> {
    return this.listen('hub', 'hub', simulatedHub(this.clock, { ...this.shared, name: 'hub' }, [...this.workers]));
  }

  addManager(): Promise<SimulatedServer> {
    return this.listen('manager', 'manager', simulatedHub(this.clock, { ...this.shared, name: 'manager' }, []));
  }

  /** Once a second, each Worker gets a file and sends the callbacks that are due. */
  startTraffic(): void {
    this.timer = setInterval(() => {
      for (const worker of this.workers) {
        if (!worker.state.unavailableReason) worker.add();
        void worker.sendCallbacks();
      }
    }, 1000);
  }

  async close(): Promise<void> {
    clearInterval(this.timer);
    await Promise.all(this.servers.map((server) => server.close()));
  }

  private async listen(name: string, kind: ApplianceAddress['kind'], server: SimulatedServer): Promise<SimulatedServer> {
    await server.listen({ host: this.host });
    this.servers.push(server);
    this.addresses.push({ name, kind, url: server.url, token: this.shared.token });
    return server;
  }
}
