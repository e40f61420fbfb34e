// The service, licensing, rule-set and metrics APIs of a simulated appliance.
import { z } from 'zod';
import { DAY, type Clock } from './clock.js';
import { bodyOf, json, HttpError, route, type Call, type Reply, type Route } from './protocol.js';
import { readForm } from './submissions.js';
import type { WireNames } from './wire-names.js';
import type { Task } from './worker-reports.js';

const WINDOWS = { '1m': 60, '10m': 600, '1h': 3600, '8h': 28_800, '1d': 86_400 };

/** A zip archive without entries. */
const SUPPORT_ARCHIVE = 'PK\x05\x06'.padEnd(22, '\0');

export class ApplianceState {
  /** Why the appliance declines submissions. Undefined while it accepts them. */
  unavailableReason?: 'paused' | 'quota' | 'unhealthy';
  machineId?: string = 'machine-1';
  licenceExpires: number;
  ruleSets = [{ revision: 1, key: 'simulated-rules', hash: '0123abcd', errors: [] as string[] }];
  private licenceFile = '';
  private machineIds = 1;

  constructor(
    private readonly clock: Clock,
    private readonly names: Pick<WireNames, 'pathWord' | 'cloudName'>,
    private readonly tasks: () => Task[],
  ) {
    this.licenceExpires = clock.now() + 200 * DAY;
  }

  requireAvailable(): void {
    const reasons = {
      paused: 'paused - see the operating mode',
      quota: `paused - ${this.names.cloudName} quota exceeded`,
      unhealthy: 'the system is not healthy',
    };
    if (this.unavailableReason) throw new HttpError(503, reasons[this.unavailableReason]);
  }

  routes(kind: 'worker' | 'hub' | 'manager'): Route[] {
    const [api, service, licence] = [`/api/${this.names.pathWord}`, `/srv/${this.names.pathWord}/v1`, '/api/license/v1'];
    const metrics = route('GET', '/metrics', () => ({ body: this.metrics(kind) }));
    const support = route('GET', `${api}/v1/support`, () => ({
      headers: { 'content-type': 'application/zip' },
      body: SUPPORT_ARCHIVE,
    }));
    if (kind !== 'worker') return kind === 'hub' ? [metrics, support] : [metrics];
    return [
      metrics,
      support,
      route('GET', `${service}/available`, () => (this.requireAvailable(), { body: '' })),
      route('GET', `${service}/sysinfo`, () => json(this.systemInformation())),
      route('GET', `${service}/stats`, () => json(this.statistics())),
      route('GET', `${service}/mode`, () => json({ paused: this.unavailableReason === 'paused' })),
      route('PUT', `${service}/mode`, (call) => this.setMode(call)),
      route('GET', `${licence}/status/`, () => json({ status: this.licenceStatus() })),
      route('GET', `${licence}/`, () => json(this.licence())),
      route('POST', `${licence}/machine-id/generate`, () => json({ machineId: this.newMachineId() })),
      route('PUT', `${licence}/upload`, (call) => this.applyLicence(call)),
      route('GET', `${api}/v1/yara`, () => json({ id: `rules-${this.ruleSets[0]?.revision}` })),
      route('GET', `${api}/v2/sync-status`, ({ query }) =>
        json({ revision: 1, rulesets: this.ruleSets.filter(({ errors }) => errors.length > 0 || !query.has('errorOnly')) }),
      ),
      route('POST', `${api}/v1/pull/all`, () => {
        this.ruleSets = this.ruleSets.map((ruleSet) => ({ ...ruleSet, revision: ruleSet.revision + 1, errors: [] }));
        return { body: '' };
      }),
    ];
  }

  private setMode(call: Call): Reply {
    if (call.headers['content-type'] !== 'application/json') throw new HttpError(400, 'Invalid POST data: expected JSON object');
    this.unavailableReason = bodyOf(call, z.object({ paused: z.boolean() })).paused ? 'paused' : undefined;
    return { body: '' };
  }

  private systemInformation(): object {
    const queued = this.tasks().filter(({ processedAt }) => processedAt > this.clock.now()).length;
    return {
      load_average: [0.5, 0.4, 0.3],
      queue_size: queued,
      max_queue_name: 'input',
      max_queue_size: queued,
      hagent_running: true,
      scratch_space: 12.5,
      root_space: 40.25,
    };
  }

  private statistics(): object {
    const seconds = Object.values(WINDOWS);
    const submitted = seconds.map((window) => this.tasks().filter((task) => task.submitted > this.clock.now() - window).length);
    return {
      timeframes: Object.keys(WINDOWS),
      files_submitted: submitted,
      bytes_submitted: submitted.map((files) => files * 250_000),
      callback_failure: seconds.map(() => 0),
      mean_queue_size: seconds.map(() => 0.25),
      max_mean_queue_name: seconds.map(() => 'input'),
    };
  }

  private metrics(kind: string): string {
    const files = this.tasks().length;
    const node = [
      '# TYPE node_memory_Mapped_bytes gauge',
      'node_memory_Mapped_bytes{job="node"} 1.2e+08',
      'node_disk_writes_merged_total{device="sda",job="node"} 42',
    ];
    const broker = ['broker_detailed_queue_messages_ready{vhost="/",queue="input",job="broker"} 0'];
    const services = [
      ['receiver', files],
      ['postprocessor', 0],
      ['retry', 1],
    ].map(([job, count]) => `svc_submitted_files_total{job="${job}"} ${count}`);
    return [...node, ...(kind === 'hub' ? [] : broker), ...(kind === 'worker' ? services : []), ''].join('\n');
  }

  private newMachineId(): string {
    return (this.machineId = `machine-${++this.machineIds}`);
  }

  private licenceStatus(): string {
    return !this.machineId ? 'NO_MACHINE_ID' : this.licenceExpires > this.clock.now() ? 'VALID' : 'EXPIRED';
  }

  private licence(): object {
    const machineId = this.machineId ?? this.newMachineId();
    const expiryDate = new Date(this.licenceExpires * 1000).toISOString().replace('.000', '');
    return {
      product: 'Simulated Worker',
      machineId,
      version: 1,
      licenseType: 'REGULAR',
      company: 'Example',
      expiryDate,
      status: this.licenceStatus(),
    };
  }

  private async applyLicence(call: Call): Promise<Reply> {
    const content = (await readForm(call)).content.toString();
    if (content === this.licenceFile) return json({ message: 'License is already applied' });
    [this.licenceFile, this.licenceExpires] = [content, this.clock.now() + 365 * DAY];
    return json({ message: 'License is applied' }, 201);
  }
}
