// Keeps commands, routes and jobs from reading a database that is new, or was restored, until it has caught up with the archive.
import type { Backends } from '../../backends/index.js';
import { Failure } from '../../core/failure.js';
import type { Log } from '../../core/log.js';
import { withTimeout } from '../../core/retry.js';
import type { Deployment } from './deployment.js';
import { archiveReplaced } from './refusals.js';
import { openReplays, whyRestoring } from './replays.js';

/** A check stands for this long, so that few reads pay for one. */
const FRESH_MS = 2000;

/** A comparison with the archive is given up after this long. */
const ARCHIVE_LIMIT_MS = 10_000;

/** If a later check takes longer than this, reads go by the one before it meanwhile. */
const WAIT_MS = 250;

export class ReadGuard {
  /** Why the database was behind at the last check, if it was. */
  private reason?: string;
  private check?: Promise<unknown>;
  private checkAgainAtMs = 0;
  private hasWarned = false;

  constructor(
    private readonly backends: Backends,
    private readonly deployment: Deployment,
    private readonly log: Log,
  ) {}

  /** Rejects if the database is behind the archive. */
  async admit(): Promise<void> {
    if (performance.now() >= this.checkAgainAtMs) this.beginCheck();
    await this.check;
    if (!this.reason) return;
    throw new Failure('behind', `${this.reason}, and it has yet to catch up, so its answers would be incomplete`, {
      remedy: '`threatweir run` or `threatweir replay` brings it up to date.',
    });
  }

  private beginCheck(): void {
    this.checkAgainAtMs = Infinity;
    const finished = this.whyBehind().then(
      (reason) => {
        this.reason = reason;
        this.checkAgainAtMs = performance.now() + FRESH_MS;
      },
      (error: unknown) => {
        // A database that fails may be in the middle of a restore, so the next read waits for a whole check.
        [this.check, this.checkAgainAtMs] = [undefined, 0];
        throw error;
      },
    );
    this.check = this.check ? withTimeout(WAIT_MS, 'The check', finished).catch(() => undefined) : finished;
  }

  private async whyBehind(): Promise<string | undefined> {
    try {
      const reason = await withTimeout(ARCHIVE_LIMIT_MS, 'The comparison', this.compareWithArchive());
      this.hasWarned = false;
      return reason;
    } catch (error) {
      // An outage of the object store does not stop the reads. They go by what the database knows of itself.
      const reason = await whyRestoring(this.backends.database);
      if (!this.hasWarned) this.log.warn({ error }, 'The database could not be compared with the archive, so it may be behind');
      this.hasWarned = true;
      return reason;
    }
  }

  /** A process that notices a lag catches up the serial and requests a replay in one transaction, so the requests are read last. */
  private async compareWithArchive(): Promise<string | undefined> {
    const { backends, deployment } = this;
    const serial = await deployment.serials.latest();
    const known = serial ? undefined : await deployment.registration();
    if (known?.stored_serial) throw archiveReplaced(deployment.archive, known.id);
    const reason = serial?.number ? await deployment.whyDatabaseIsBehind(serial.id) : undefined;
    return reason ?? (await openReplays(backends.database, await deployment.scope())).find((one) => one.restore_cursors)?.reason;
  }
}
