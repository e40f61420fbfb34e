import { fetch } from 'undici';
import { DAY, type Clock } from './clock.js';
import { SeededRandom } from './seeded-random.js';
import { json, HttpError, route, type Call, type Reply } from './protocol.js';
import { SimulatedServer } from './server.js';
import { submissionRoutes, type Submitted } from './submissions.js';
import { filesOf, renderFiles, type SimulatedFile, type Task } from './worker-reports.js';
import { ApplianceState } from './worker-state.js';
import type { WireNames } from './wire-names.js';

export interface ApplianceOptions extends Omit<WireNames, 'envelope'> {
  name: string;
  seed: number;
  token: string;
}

export interface CallbackPlan {
  url: string;
  /** The shares of callbacks that are never sent, and that are sent twice. */
  drop?: number;
  duplicate?: number;
}

function checkToken(token: string): (authorization?: string) => void {
  return (authorization) => {
    if (authorization !== `Token ${token}`) throw new HttpError(authorization ? 403 : 401, 'a valid token is required');
  };
}

export class SimulatedWorker {
  readonly server: SimulatedServer;
  readonly state: ApplianceState;
  readonly name: string;
  readonly hostname: string;
  /** How long a report is kept, and how long a submission takes to process, in seconds. */
  retention = 1800;
  processingTime = 1;
  callback?: CallbackPlan;
  /** Every task that this Worker has had, with the HTTP status of each callback sent for it (0 if there was no response). */
  readonly history: (Task & { callbacks?: number[] })[] = [];
  private readonly tasks = new Map<number, (typeof this.history)[number]>();
  private lastId = 0;

  constructor(
    private readonly clock: Clock,
    readonly options: ApplianceOptions,
  ) {
    const base = `/api/${options.pathWord}/v1/task`;
    this.name = options.name;
    this.hostname = `${options.name}.appliances.example`;
    this.state = new ApplianceState(clock, options, () => [...this.tasks.values()]);
    const routes = [
      route('GET', base, ({ query }) => json(this.listed(query).map((task) => this.entry(task)))),
      route('GET', `${base}/(\\d+)`, (call) => json(this.information(this.find(call), call.query))),
      route('DELETE', `${base}/(\\d+)`, (call) => this.remove([this.find(call)])),
      route('DELETE', base, ({ query }) =>
        query.has('age') ? this.remove(this.listed(query)) : { status: 400, body: 'age is required' },
      ),
      ...submissionRoutes(options, () => this),
      ...this.state.routes('worker'),
    ];
    this.server = new SimulatedServer(clock, routes, checkToken(options.token));
  }

  /** Adds a task. By default it was submitted and processed just now. */
  add(given: Partial<Task> = {}): Task {
    const { submitted = this.clock.now() } = given;
    const task = { id: ++this.lastId, submitted, processedAt: submitted, ...given };
    this.tasks.set(task.id, task);
    this.history.push(task);
    return task;
  }

  submit(submitted: Submitted, sync: boolean): Task {
    this.state.requireAvailable();
    return this.add({ ...submitted, processedAt: this.clock.now() + (sync ? 0 : this.processingTime) });
  }

  /** Simulates a reinstall: the Worker forgets its tasks, and task ids start from 1 again. */
  reinstall(): void {
    this.tasks.clear();
    this.lastId = 0;
  }

  files(task: Task): SimulatedFile[] {
    return filesOf(this.options.seed, this.name, task);
  }

  information(task: Task, query = new URLSearchParams()): Record<string, unknown> {
    const entry = this.entry(task);
    const ready = entry.processed !== null && !task.unsaved;
    return {
      ...entry,
      tc_report: ready ? renderFiles(this.files(task), query) : null,
      custom_data: ready ? task.customData : undefined,
    };
  }

  /** Sends up to `limit` callbacks that are due. A failed callback is never retried, since a real Worker may not retry either. */
  async sendCallbacks(limit = Infinity): Promise<void> {
    const { callback } = this;
    const due = [...this.tasks.values()]
      .filter((task) => !task.callbacks && task.processedAt <= this.clock.now())
      .slice(0, limit);
    if (!callback) return;
    for (const task of due) task.callbacks = [];
    const send = async (): Promise<void> => {
      for (let task = due.shift(); task; task = due.shift()) {
        const roll = new SeededRandom(this.options.seed, this.name, task.id, 'callback').fraction();
        const times = roll < (callback.drop ?? 0) ? 0 : roll >= 1 - (callback.duplicate ?? 0) ? 2 : 1;
        // A repeat has the same body, even if the clock is set back meanwhile.
        const { body } = json(this.information(task));
        for (let sent = 0; sent < times; sent++) {
          const answer = await fetch(callback.url, { method: 'POST', body }).catch(() => undefined);
          await answer?.body?.cancel().catch(() => undefined);
          task.callbacks?.push(answer?.status ?? 0);
        }
      }
    };
    await Promise.all(Array.from({ length: 8 }, send));
  }

  private entry({ id, submitted, processedAt }: Task): Record<string, unknown> {
    const origin = {
      worker_ip: ['192.0.2.10'],
      worker_address: [this.hostname],
      worker_hostname: this.hostname,
      direct_sender: '198.51.100.7',
      forwarded_for: [],
    };
    return { task_id: id, submitted, processed: processedAt <= this.clock.now() ? processedAt : null, ...origin };
  }

  private isKept({ submitted, processedAt }: Task): boolean {
    return this.clock.now() < (processedAt === Infinity ? submitted + DAY : processedAt + this.retention);
  }

  private listed(query: URLSearchParams): Task[] {
    const [age, label] = [Number(query.get('age')), query.get('token')];
    this.remove([...this.tasks.values()].filter((task) => !this.isKept(task)));
    return [...this.tasks.values()].filter(
      (task) => this.clock.now() - task.submitted >= age && (label === null || task.label === label),
    );
  }

  private find({ parts: [id] }: Call): Task {
    const task = this.tasks.get(Number(id));
    if (!task || !this.isKept(task)) throw new HttpError(404, 'no such task');
    return task;
  }

  private remove(tasks: Task[]): Reply {
    for (const { id } of tasks) this.tasks.delete(id);
    return { body: '' };
  }
}

/** Simulates a Hub, which passes submissions to its Workers in turn. With no Workers it simulates a Manager. */
export function simulatedHub(clock: Clock, options: ApplianceOptions, workers: SimulatedWorker[]): SimulatedServer {
  let turn = 0;
  const next = (): SimulatedWorker => workers[turn++ % workers.length] as SimulatedWorker;
  const state = new ApplianceState(clock, options, () => []);
  const routes = workers.length > 0 ? [...submissionRoutes(options, next), ...state.routes('hub')] : state.routes('manager');
  return new SimulatedServer(clock, routes, checkToken(options.token));
}
