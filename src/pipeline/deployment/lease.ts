// A dump and a copied bucket carry the deployment's id, so the id cannot tell a copy from its original. The lease is an object in
// the archive that says where the archive is, which database holds it, and for which cloud account. Running processes renew it.
import { z } from 'zod';
import type { Backends } from '../../backends/index.js';
import { firstKey } from '../../backends/objects/objects.js';
import type { Config } from '../../config/index.js';
import { outputsOf } from '../../config/outputs.js';
import { Failure } from '../../core/failure.js';
import { sleep } from '../../core/retry.js';
import { digest } from '../../records/kind.js';
import {
  databasePlace,
  describePlace,
  instanceOf,
  locateDatabase,
  sharesAddress,
  stillExists,
  withAddresses,
  type DatabasePlace,
} from './database-place.js';
import { accountDigest, type Deployment, type Registration } from './deployment.js';
import * as refuse from './refusals.js';

const KEY = 'deployment/lease.json';

/** An object that is never written again, so the store's own stamp on it changes only when it is copied. */
const PLACE_KEY = 'deployment/place';

/** The archive's folders whose pages belong to one cloud account. */
const BILLED_FOLDERS = ['raw/usage/', 'raw/billing/'];

/** A lease that was renewed longer ago than this has run out, whatever the difference between two machines' clocks. */
const EXPIRED_MS = 900_000;
const WATCH_MS = 500;
const MAX_MARKS = 2000;

const terms = z.object({
  archive: z.object({ address: z.string(), marks: z.array(z.string()) }),
  database: databasePlace,
  account: z.object({ name: z.string(), tenant: z.string() }).optional(),
  /** The marks of the outputs that this deployment has had, and of those that its original had if it is a copy. */
  outputs: z.array(z.string()),
  barred: z.array(z.string()),
});

const storedLease = terms.extend({ renewed_ms: z.number(), seconds: z.number() });

type Terms = z.infer<typeof terms>;
type Held = z.infer<typeof storedLease>;

/** The stored lease, and where this process's database is. */
type Seen = [held: Held | undefined, here: DatabasePlace];

type Row = Registration & { lease?: Terms | null };

/** A role that does not poll the cloud may have a config without it. Users of one company are `u/COMPANY/NAME`. */
function accountIn({ cloud }: Config): Terms['account'] {
  if (!cloud) return undefined;
  const company = /^u\/[^/]+\//.exec(cloud.username)?.[0] ?? cloud.username;
  return { name: cloud.account, tenant: digest(`${cloud.url.replace(/\/+$/, '')} ${company}`) };
}

const union = (...lists: string[][]): string[] => [...new Set(lists.flat())].slice(-MAX_MARKS);

export class ArchiveLease {
  /** Each run of its database's server that this process has been connected to. */
  private readonly instances = new Set<string>();

  constructor(
    private readonly backends: Backends,
    private readonly config: Config,
    private readonly deployment: Deployment,
  ) {}

  /**
   * Rejects unless these backends are where the deployment left them, and are not held by another database. Only with `waits` does
   * it take the time to see whether a holder that is out of sight still renews the lease.
   */
  async verify(waits: boolean, seen?: Seen): Promise<void> {
    const { config, deployment } = this;
    const [held, here] = seen ?? (await this.look());
    if (!held) return this.verifyByDatabase(here);
    if (!(await this.isInPlace(held))) throw refuse.archiveElsewhere(deployment.archive, held.archive.address);
    await this.requireSameName(held);
    if (!this.instances.has(instanceOf(held.database))) {
      // An empty database is no dump of the holder. It is how the stores are rebuilt from the archive.
      const isDump = !sharesAddress(held.database, here) && (await this.ownRow());
      if (isDump && (await stillExists(this.backends.database, held.database, here)))
        throw refuse.archiveHeld(deployment.archive, describePlace(held.database), 'still exists');
      if (waits) await this.outwait(held);
    }
    const tenant = accountIn(config)?.tenant;
    if (tenant && held.account && tenant !== held.account.tenant && (await this.hasBilledPages())) throw refuse.otherTenant();
  }

  /** Renews a running process's lease. Rejects if another database has taken the archive over. */
  async keep(): Promise<void> {
    const seen = await this.look();
    // `verify` may wait for another holder, and what was seen is then out of date.
    const isHolder = seen[0] && this.instances.has(instanceOf(seen[0].database));
    await this.verify(true, seen);
    await this.renew(undefined, isHolder ? seen : undefined);
  }

  /** Rejects if this is a copy, and its config still has outputs of its original. */
  async requireOwnOutputs(): Promise<void> {
    const { barred = [] } = (await this.read()) ?? {};
    const shared = outputsOf(this.config).filter(({ marks }) => marks.some((mark) => barred.includes(mark)));
    if (shared.length > 0) throw refuse.originalsOutputs(shared.map(({ name }) => name));
  }

  /** Rejects unless these backends can become a copy: neither the archive nor the database may be the original's own. */
  async requireCopy(): Promise<void> {
    const [held, rows, here] = [await this.read(), await this.rows(), await this.locate()];
    const isOriginal = held ? await this.isInPlace(held) : (await this.ownRow())?.archive === this.deployment.archive;
    if (isOriginal) throw refuse.notACopy(`The archive in ${this.deployment.archive}`, 'an object store');
    if ([held, ...rows.map(({ lease }) => lease)].some((one) => one && instanceOf(one.database) === instanceOf(here)))
      throw refuse.notACopy(`The database ${describePlace(here)}`, 'a database');
    if (held) await this.requireSameName(held);
  }

  /** The marks of every output that the archive or the database knows of. */
  async knownOutputs(): Promise<string[]> {
    const leases = [await this.read(), ...(await this.rows()).map(({ lease }) => lease)];
    const addresses = await this.backends.database.query<{ address: string }>(
      'SELECT address FROM threatweir.destinations WHERE address IS NOT NULL',
    );
    return union(
      ...leases.flatMap((lease) => (lease ? [lease.barred, lease.outputs] : [])),
      addresses.map(({ address }) => address),
    );
  }

  /** Takes the lease on the operator's command. Rejects if its holder is still running. */
  async takeOver(barred?: string[]): Promise<void> {
    const [held] = await this.look();
    if (held) await this.requireSameName(held);
    if (held && !this.instances.has(instanceOf(held.database)) && (await this.isInPlace(held))) await this.outwait(held);
    await this.renew(barred);
  }

  /** Writes the lease with this process's backends. Call it only after `verify`. `barred` replaces the outputs that are barred. */
  async renew(barred?: string[], seen?: Seen): Promise<void> {
    const { backends, config, deployment } = this;
    const [held, here] = seen ?? (await this.look());
    const isOwn = held && this.isOwn(held.database, here);
    const next: Terms = {
      archive: { address: deployment.archive, marks: await this.archiveMarks() },
      database: withAddresses(here, isOwn ? held.database.addresses : []),
      account: accountIn(config) ?? held?.account,
      outputs: union(held?.outputs ?? [], ...outputsOf(config).map(({ marks }) => marks)),
      barred: barred ?? held?.barred ?? [],
    };
    const lease: Held = { ...next, renewed_ms: Date.now(), seconds: config.takeover };
    await backends.objects.put(KEY, Buffer.from(JSON.stringify(lease)));
    await backends.database.query(
      'UPDATE threatweir.deployments SET lease = $2::text::jsonb WHERE id = $1 AND lease IS DISTINCT FROM $2::text::jsonb',
      [deployment.joined?.id, JSON.stringify(next)],
    );
  }

  private async look(): Promise<Seen> {
    return [await this.read(), await this.locate()];
  }

  private async read(): Promise<Held | undefined> {
    const body = await this.backends.objects.get(KEY);
    try {
      return body && storedLease.parse(JSON.parse(body.toString()));
    } catch (cause) {
      throw new Failure('mismatch', `The object ${KEY} is damaged`, { remedy: 'Restore its last version, or delete it.', cause });
    }
  }

  private async locate(): Promise<DatabasePlace> {
    const here = await locateDatabase(this.backends.database, this.config);
    this.instances.add(instanceOf(here));
    return here;
  }

  private async archiveMarks(): Promise<string[]> {
    const { objects } = this.backends;
    const marks = await objects.marksOf(PLACE_KEY);
    return marks ?? objects.create(PLACE_KEY, Buffer.alloc(0)).then(async () => (await objects.marksOf(PLACE_KEY)) ?? []);
  }

  private async isInPlace({ archive }: Held): Promise<boolean> {
    const marks = await this.backends.objects.marksOf(PLACE_KEY);
    return marks ? marks.some((mark) => archive.marks.includes(mark)) : archive.address === this.deployment.archive;
  }

  private rows(): Promise<Row[]> {
    return this.backends.database.query('SELECT * FROM threatweir.deployments');
  }

  /** The serial is read first, because a process that starts at the same moment writes it last. */
  private async ownRow(): Promise<(Row & { isBehind: boolean }) | undefined> {
    const { id, number = 0 } = (await this.deployment.serials.latest()) ?? {};
    const row = (await this.rows()).find((one) => one.id === id);
    return row && { ...row, isBehind: row.last_serial < number };
  }

  private async hasBilledPages(): Promise<boolean> {
    for (const folder of BILLED_FOLDERS) if (await firstKey(this.backends.objects, folder)) return true;
    return false;
  }

  private async requireSameName({ account }: Held): Promise<void> {
    const name = this.config.cloud?.account;
    if (name && account && account.name !== name && (await this.hasBilledPages()))
      throw refuse.renamedAccount(account.name, name);
  }

  /** An archive has no lease if it is new, or if release 0.2.0 wrote it. Then only the database knows where things were. */
  private async verifyByDatabase(here: DatabasePlace): Promise<void> {
    const { config } = this;
    const { archive } = this.deployment;
    const own = await this.ownRow();
    if (own) {
      if (own.archive !== archive) throw refuse.archiveElsewhere(archive, own.archive);
      if (own.isBehind) throw refuse.unknownDatabase(archive);
      // The row has the account of whichever role wrote last.
      const roles = [config, { ...config, cloud: undefined }, { ...config, cloud: undefined, workers: [] }];
      if (config.cloud && !roles.map(accountDigest).includes(own.account) && (await this.hasBilledPages()))
        throw refuse.otherTenant();
      return;
    }
    const others = (await this.rows()).filter((row) => row.archive !== archive);
    const isHere = ({ lease }: Row): boolean => !!lease && this.isOwn(lease.database, here);
    if (others.length > 0 && !others.some(isHere)) throw refuse.databaseElsewhere(archive);
  }

  private isOwn(place: DatabasePlace, here: DatabasePlace): boolean {
    return this.instances.has(instanceOf(place)) || sharesAddress(place, here);
  }

  /** Resolves once the lease has run out, or has been renewed from this database. Rejects if another database renews it. */
  private async outwait({ renewed_ms, seconds }: Held): Promise<void> {
    if (Date.now() - renewed_ms > EXPIRED_MS) return;
    for (const began = performance.now(); performance.now() - began < seconds * 1000; await sleep(WATCH_MS)) {
      const held = await this.read();
      if (held?.renewed_ms === renewed_ms) continue;
      await this.locate();
      if (!held || this.instances.has(instanceOf(held.database))) return;
      throw refuse.archiveHeld(this.deployment.archive, describePlace(held.database), 'is running');
    }
  }
}
