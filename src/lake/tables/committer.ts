// Keeps the Iceberg tables in step with lake/. Every step can be repeated, and can be run by two processes at once.
import { monthOf } from '../../core/calendar.js';
import { explain, isFailure } from '../../core/failure.js';
import type { Services } from '../../pipeline/services.js';
import type { Kind } from '../../records/kind.js';
import { commit, CommitConflict, deleteUnreferenced } from '../../sinks/lake/iceberg/commit.js';
import { DamagedTable, latestVersion, Table } from '../../sinks/lake/iceberg/table.js';
import { isPartial } from '../../sinks/lake/merges.js';
import { auditAgain } from '../../pipeline/deployment/audit-progress.js';
import { mergedSources } from './date-state.js';
import { Losses } from './losses.js';
import { DATES_AT_ONCE, Schedule, type TableRow } from './schedule.js';
import { beginTable, survey } from './survey.js';
import { DateUpdate } from './update.js';

/** Unreferenced objects are deleted after this many commits, and after each survey. */
const CLEAN_EVERY = 50;

export class Committer {
  readonly schedule: Schedule;
  /** The kinds whose table this process has seen. A new release or a moved store may have work for a table that has none due. */
  private readonly seen = new Set<string>();
  private readonly losses: Losses;

  constructor(
    private readonly services: Services,
    private readonly signal: AbortSignal,
    /** Whether dates are merged, or files only appended. */
    private readonly merges = true,
  ) {
    this.schedule = new Schedule(services);
    this.losses = new Losses(services);
  }

  /** Has the next step survey, and so mend, each of these tables that has lost a part. */
  async lookForLosses(kinds: Kind[]): Promise<void> {
    const rows = (await this.schedule.tables()).filter((row) => !row.needs_survey && kinds.some(({ name }) => name === row.kind));
    const lost = await this.losses.find(rows);
    for (const kind of kinds.filter(({ name }) => lost.has(name))) {
      this.services.log.warn({ kind: kind.name, loss: lost.get(kind.name) }, 'A table has lost a part, and is being mended');
      await this.schedule.update(kind, { surveyed_at: null });
    }
  }

  hasWork({ kind, needs_survey, due, table_error }: TableRow): boolean {
    return needs_survey || due > 0 || table_error !== null || !this.seen.has(kind);
  }

  /** Does a bounded amount of work on one table, and resolves to whether more is waiting. A failure goes on record for `status`. */
  async step(kind: Kind, row: TableRow): Promise<boolean> {
    try {
      const hasMore = await this.stepOrRebuild(kind, row);
      if (row.table_error !== null) await this.schedule.update(kind, { error: null });
      this.seen.add(kind.name);
      return hasMore;
    } catch (error) {
      if (error instanceof CommitConflict) return true;
      if (!this.signal.aborted) await this.schedule.update(kind, { error: explain(error) }).catch(() => undefined);
      throw error;
    }
  }

  lagsInGlue({ version, glue_version }: TableRow): boolean {
    return !!this.services.config.lake.glue && version > 0 && glue_version !== version;
  }

  /** Never rejects for Glue's sake, and gives up at its first outage, so that Glue cannot hold up the tables. */
  async updateGlue(): Promise<void> {
    const { backends, catalog, config, metrics, log } = this.services;
    const lagging = (await this.schedule.tables()).filter((row) => this.lagsInGlue(row)).map(({ kind }) => kind);
    let outage: string | undefined;
    for (const kind of catalog.kinds.filter(({ name }) => lagging.includes(name))) {
      let outcome: Partial<TableRow> = { glue_error: outage };
      try {
        if (!outage) {
          const table = await Table.load(backends.objects, kind);
          await this.services.lease.requireOwnOutputs();
          await (await import('./glue.js')).mirrorToGlue(config, table);
          outcome = { glue_version: table.version, glue_error: null };
        }
      } catch (error) {
        metrics.countError('glue', error);
        log.warn({ error }, 'Glue was not updated, and will be tried again');
        outcome = { glue_error: explain(error) };
        if (!isFailure(error, 'refused')) outage = explain(error);
      }
      await this.schedule.update(kind, outcome);
    }
  }

  private async stepOrRebuild(kind: Kind, row: TableRow): Promise<boolean> {
    const { backends, log } = this.services;
    const version = await latestVersion(backends.objects, kind);
    try {
      if (version > 0) return await this.advance(await Table.load(backends.objects, kind), row);
    } catch (error) {
      if (!(error instanceof DamagedTable)) throw error;
      // Another committer may have replaced what this one was reading.
      if ((await latestVersion(backends.objects, kind)) !== version) return true;
      log.warn({ error }, 'A table is damaged, and is being rebuilt');
    }
    await this.schedule.update(kind, { surveyed_at: null });
    // Some merged files may be lost with the metadata, and they were the lake's only copy.
    if (await isPartial(backends.objects, kind)) await auditAgain(this.services, 0);
    return this.advance(await beginTable(backends.objects, kind), { ...row, needs_survey: true });
  }

  private async advance(loaded: Table, row: TableRow): Promise<boolean> {
    const { schedule, services, signal } = this;
    const { kind } = loaded;
    const surveys = row.needs_survey || loaded.version < row.version;
    const surveyed = surveys ? await this.survey(loaded) : loaded;
    const due = await schedule.due(kind);
    const { table, outcomes } = await new DateUpdate(services, surveyed, signal).run(due, this.merges);
    if (table.version !== row.version) await schedule.noteTable(table);
    for (const outcome of outcomes) await schedule.finish(kind, outcome);
    if (surveys || table.version >= row.cleaned_version + CLEAN_EVERY) {
      await deleteUnreferenced(table);
      await schedule.update(kind, { cleaned_version: table.version });
    }
    return due.length === DATES_AT_ONCE || outcomes.length < due.length || outcomes.some(({ dueIn }) => dueIn === 0);
  }

  /** Makes each date due that needs anything. */
  private async survey(loaded: Table): Promise<Table> {
    const { lostIndexes, dates } = await survey(loaded);
    const due: { day: string; waits: boolean }[] = [];
    for await (const state of dates) {
      this.signal.throwIfAborted();
      const waits = state.isBroken || state.unlisted.length + state.lost.length > 0;
      const mayDelete = this.services.config.lake.keep_files !== undefined && mergedSources(state).length > 0;
      if (waits || mayDelete || state.appended.length > 0 || state.lacksIndex || lostIndexes.includes(monthOf(state.day)))
        due.push({ day: state.day, waits });
    }
    await this.schedule.add(loaded.kind, due);
    const table = await commit(loaded, { indexes: new Map(lostIndexes.map((month) => [month, undefined])) });
    await this.schedule.noteSurveyed(table.kind);
    return table;
  }
}
