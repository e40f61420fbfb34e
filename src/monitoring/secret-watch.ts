// Reads the config again when one of its files changes, and takes over the secrets that are new and that work.
import type { Gauge } from 'prom-client';
import { openBackends } from '../backends/index.js';
import { loadConfig, type Config } from '../config/index.js';
import { addressOf, renew, requireSound, secretsOf, sectionsOf, settingsOf, type Section } from '../config/renewal.js';
import { stampOf } from '../core/disk.js';
import { Failure } from '../core/failure.js';
import { every, withTimeout } from '../core/retry.js';
import type { Services } from '../pipeline/services.js';
import { withChecks } from './doctor.js';

const POLL_MS = 1000;
const TRIAL_LIMIT_MS = 15_000;

/** A secret is often changed here before it is at the other end, so one that was refused is tried again this often. */
const RETRY_MS = 30_000;

const REJECTIONS = ['credentials', 'forbidden', 'certificate', 'usage'];

/** Resolves to the errors by which the other end rejects the secrets of the section `name` in `config`. An outage is not one. */
async function rejections(services: Services, config: Config, name: string): Promise<Failure[]> {
  const backends = await openBackends(config, services.log);
  const errors = await withChecks({ ...services, config, backends }, (checks) => {
    const own = checks.filter(({ section }) => section === name);
    return Promise.all(own.map(({ run }) => withTimeout(TRIAL_LIMIT_MS, 'The trial', run()).catch((error: unknown) => error)));
  }).finally(() => backends.close());
  return errors.filter((error): error is Failure => error instanceof Failure && REJECTIONS.includes(error.code));
}

export class SecretWatch {
  /** Each section's secrets as they are in use. It lacks those whose TLS files this process cannot read. */
  private readonly held = new Map<string, string>();
  private readonly refused: Gauge;
  private readonly stopPolling: () => Promise<void>;
  /** Each file's stamp from just before it was last read. */
  private readonly stamps = new Map<string, string>();
  private dueAtMs = 0;

  /** `onRenewed` is for the users of a secret that cannot read it at each use. */
  constructor(
    private readonly services: Services,
    private readonly file: string,
    private readonly onRenewed: () => void,
  ) {
    const { metrics, config } = services;
    const help = '1 while this process goes on with old secrets, because it has refused new ones';
    this.refused = metrics.gauge('secrets_refused', help, []);
    for (const section of sectionsOf(config)) {
      try {
        this.held.set(section.name, secretsOf(section));
      } catch {
        // A role need not be given the files of a part that it does not run.
      }
    }
    this.stopPolling = every(POLL_MS, () => this.poll());
  }

  /** Has the config read again at the next poll, whether or not a file has changed. */
  request(): void {
    this.services.log.info('Reading the secrets again');
    this.dueAtMs = 0;
  }

  /** Stops watching, without waiting for a trial of new secrets. A trial changes nothing once the process has ended. */
  stop(): void {
    void this.stopPolling();
  }

  private async poll(): Promise<void> {
    const { catalog, log } = this.services;
    const { stamps } = this;
    if (performance.now() < this.dueAtMs && [...stamps].every(([file, stamp]) => stampOf(file) === stamp)) return;
    stamps.clear();
    const onFile = (file: string): unknown => stamps.set(file, stamps.get(file) ?? stampOf(file));
    let isRefused = true;
    this.dueAtMs = Infinity;
    try {
      isRefused = !(await this.takeOver(loadConfig(this.file, process.env, catalog, onFile)));
    } catch (error) {
      log.error({ error }, 'The config cannot be read again, so the old secrets stay');
    }
    if (isRefused) this.dueAtMs = Math.min(this.dueAtMs, performance.now() + RETRY_MS);
    this.refused.set(isRefused ? 1 : 0);
  }

  /** Resolves to whether every new secret was taken. */
  private async takeOver(next: Config): Promise<boolean> {
    const { config, log } = this.services;
    if (settingsOf(next) !== settingsOf(config))
      log.warn('The config has changed in more than its secrets. That part takes a restart');
    const candidates = new Map(sectionsOf(next).map((section) => [section.name, section]));
    const taken = sectionsOf(config).map(async (current) => {
      const candidate = candidates.get(current.name);
      if (!candidate || addressOf(candidate) !== addressOf(current) || !this.held.has(current.name)) return true;
      try {
        await this.takeSection(current, candidate, next);
        return true;
      } catch (error) {
        log.error({ section: current.name, error }, 'A new secret was refused, and the old one stays');
        return false;
      }
    });
    return (await Promise.all(taken)).every(Boolean);
  }

  private async takeSection(current: Section, candidate: Section, next: Config): Promise<void> {
    const { services } = this;
    const { name } = current;
    const secrets = secretsOf(candidate);
    if (secrets === this.held.get(name)) return;
    requireSound(current, candidate);
    const errors = await rejections(services, next, name);
    // What the old secrets are refused too, such as an API that the account lacks, is no reason to keep them.
    const known = errors.some(({ code }) => code === 'forbidden') ? await rejections(services, services.config, name) : [];
    const [fault] = errors.filter(({ code }) => code !== 'forbidden').concat(errors.length > known.length ? errors : []);
    if (fault) throw fault;
    renew(current, candidate);
    this.held.set(name, secrets);
    this.onRenewed();
    services.log.info({ section: name }, 'Renewed the secrets');
  }
}
