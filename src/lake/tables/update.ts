// Brings some dates of a table up to date in one commit: appends their new files, merges them, and deletes what `keep_files` allows.
import { withWorkspace } from '../../backends/duckdb.js';
import { listAll } from '../../backends/objects/objects.js';
import { monthOf } from '../../core/calendar.js';
import { groupBy, mapConcurrently, sum } from '../../core/collections.js';
import { describe, explain, Failure } from '../../core/failure.js';
import { DAY } from '../../core/time.js';
import type { Services } from '../../pipeline/services.js';
import { commit, CommitConflict } from '../../sinks/lake/iceberg/commit.js';
import { dataFileOf, fitsTable, type DataFile, type MonthIndex } from '../../sinks/lake/iceberg/manifests.js';
import { latestVersion, OBJECTS_AT_ONCE, type Table } from '../../sinks/lake/iceberg/table.js';
import { dayFolder, isMerged, mergedFolder } from '../../sinks/lake/layout.js';
import { checksumOf, isIntact, isPartial, markPartial } from '../../sinks/lake/merges.js';
import { DamagedLakeFile, ParquetFile } from '../../sinks/lake/parquet.js';
import { auditAgain } from '../../pipeline/deployment/audit-progress.js';
import { mergedSources, stateOf, type DateState } from './date-state.js';
import { MERGE_SETTINGS, Merger } from './merge.js';
import type { DateOutcome, DueDate } from './schedule.js';

/** A date that is not quiet is merged once it has this many small files, and they are this share of its merged bytes. */
const BUSY = { files: 50, share: 0.25 };

/** No further merge is begun for a commit after this long, so that other dates and kinds get their turn. */
const MERGING_MS = 20_000;

interface Plan {
  due: DueDate;
  state: DateState;
  /** The date's files in lake/ that have rows and are not merged. */
  loose: DataFile[];
  /** What the table is to list. */
  files: DataFile[];
  /** In how many seconds the date is to be merged, if at all. */
  mergeIn?: number;
  isMerged?: boolean;
  /** Whether files were left out, which only a merge can take in. */
  waitsForMerge: boolean;
  error?: string;
}

const bytesOf = (files: DataFile[]): number => sum(files.map(({ bytes }) => bytes));
const rowsOf = (files: DataFile[]): number => sum(files.map(({ rows }) => rows));

export class DateUpdate {
  private readonly indexes = new Map<string, MonthIndex | undefined>();
  private readonly startedMs = Date.now();

  constructor(
    private readonly services: Services,
    private readonly table: Table,
    private readonly signal: AbortSignal,
    /** If given, the dates are merged at once, with these rows in place of those that have their ids. */
    private readonly corrections?: Buffer,
  ) {}

  /** Resolves to the table as it is then, and to the outcome of each date that it got to. */
  async run(dates: DueDate[], merges: boolean): Promise<{ table: Table; outcomes: DateOutcome[] }> {
    const { objects, kind } = this.table;
    const partial = dates.length > 0 && (await isPartial(objects, kind));
    const all = await mapConcurrently(dates, OBJECTS_AT_ONCE, (due) => this.plan(due, partial));
    const plans = all.filter(({ state }) => merges || !state.isBroken);
    for (const plan of plans) if (!(await this.isSafeToDelete(plan))) [plan.state.isBroken, plan.mergeIn] = [true, 0];
    if (merges) await this.merge(plans.filter(({ mergeIn }) => mergeIn === 0));

    const changed = plans.filter(
      ({ state, files }) => state.lost.length > 0 || files.some(({ added }) => !added) || files.length < state.merged.length,
    );
    await this.noteLosses(changed);
    const expired = plans.flatMap((plan) => (plan.error || plan.mergeIn === 0 ? [] : this.expiredSources(plan)));
    const table = await commit(this.table, {
      dates: new Map(changed.map(({ state, files }) => [state.day, files])),
      indexes: this.indexes,
      // The snapshots from before a file was merged list it.
      oldestVersion: expired.reduce((latest, { version }) => Math.max(latest, version), 0),
    });
    if (expired.length > 0 && !partial) await markPartial(objects, kind);
    await mapConcurrently(expired, OBJECTS_AT_ONCE, ({ key }) => objects.delete(key));
    const deleted = new Set(expired.map(({ key }) => key));
    const finished = plans.filter(({ waitsForMerge, error }) => error ?? !waitsForMerge);
    return { table, outcomes: finished.map((plan) => ({ ...plan.due, error: plan.error, dueIn: this.dueIn(plan, deleted) })) };
  }

  private async plan(due: DueDate, partial: boolean): Promise<Plan> {
    const { objects, kind } = this.table;
    const { day, quiet_for } = due;
    this.signal.throwIfAborted();
    const folders = [dayFolder(kind, day), ...((await this.table.filesOn(day)).some(isMerged) ? [mergedFolder(kind, day)] : [])];
    const state = await stateOf(this.table, day, (await Promise.all(folders.map((folder) => listAll(objects, folder)))).flat());
    const { merged, appended, isBroken } = state;
    // Once a merged file's source is lost, the audit writes its events to lake/ again.
    const mayRepeat = isBroken || (state.lakeLacksEvents && !partial);

    const plan: Plan = { due, state, loose: [...appended], files: [...merged, ...appended], waitsForMerge: isBroken };
    await mapConcurrently(state.unlisted, OBJECTS_AT_ONCE, async (stored) => {
      try {
        const parquet = await ParquetFile.open(objects, stored, 'footer');
        if (parquet.rows === 0) return;
        const file = dataFileOf(kind, stored, parquet);
        plan.loose.push(file);
        if (fitsTable(parquet) && !mayRepeat) plan.files.push(file);
        else plan.waitsForMerge = true;
      } catch (error) {
        if (!(error instanceof DamagedLakeFile)) throw error;
        plan.error = describe(error);
      }
    });
    const isCrowded = plan.loose.length >= BUSY.files && bytesOf(plan.loose) >= BUSY.share * bytesOf(merged);
    const untilOver = (Date.parse(day) - Date.now()) / 1000 + DAY;
    const untilQuiet = this.services.config.lake.compact_after - (quiet_for ?? Infinity);
    if (this.corrections || plan.waitsForMerge || isCrowded || state.lacksIndex) plan.mergeIn = 0;
    else if (plan.loose.length > 0) plan.mergeIn = Math.max(0, untilOver, untilQuiet);
    return plan;
  }

  private async merge(plans: Plan[]): Promise<void> {
    if (plans.length === 0) return;
    await withWorkspace(MERGE_SETTINGS, this.signal, async (workspace) => {
      const merger = new Merger(this.table, workspace, this.services.config.lake.file_mb * 1e6, this.signal);
      const began = performance.now();
      for (const plan of plans) {
        if (performance.now() - began > MERGING_MS) break;
        try {
          const { files, record } = await merger.merge(plan.state, plan.loose, this.corrections);
          Object.assign(plan, { files, isMerged: true, mergeIn: undefined, waitsForMerge: false });
          plan.state.record = record;
        } catch (error) {
          if (this.signal.aborted || (error instanceof Failure && error.retryable)) throw error;
          plan.error = `It cannot be merged. ${error instanceof Failure ? explain(error) : describe(error)}`;
        }
      }
      if (this.table.kind.searchedBy.length === 0) return;
      // An index goes by the numbers of a date's rows, so it is wrong once a merged file is lost.
      const stale = plans.filter((plan) => plan.isMerged ?? plan.state.lost.some(isMerged));
      for (const [month, own] of groupBy(stale, ({ state }) => monthOf(state.day))) {
        const daysOf = (some: Plan[]): string[] => some.map(({ state }) => state.day);
        const merged = own.filter((plan) => plan.isMerged && plan.files.length > 0);
        this.indexes.set(month, await merger.index(month, daysOf(merged), daysOf(own)));
      }
    });
  }

  /** The files of lake/ that `keep_files` no longer keeps. */
  private expiredSources({ state }: Plan): ReturnType<typeof mergedSources> {
    const { keep_files = Infinity } = this.services.config.lake;
    return mergedSources(state).filter(({ merged_ms }) => merged_ms + keep_files * 1000 <= this.startedMs);
  }

  /** No file of lake/ is deleted until its merged copy has been read back. */
  private async isSafeToDelete(plan: Plan): Promise<boolean> {
    const { merged, record } = plan.state;
    if (plan.mergeIn === 0 || this.expiredSources(plan).length === 0) return true;
    for (const file of merged) if (!(await isIntact(this.table.objects, file.key, checksumOf(record, file)))) return false;
    return true;
  }

  /** If the table loses rows, then so has the lake. Nothing tells when they were archived, so everything is audited again. */
  private async noteLosses(plans: Plan[]): Promise<void> {
    const { objects, kind, version } = this.table;
    const losing = plans.filter(
      ({ state, files }) => rowsOf(files) < rowsOf([...state.merged, ...state.appended, ...state.lost]),
    );
    if (losing.length === 0) return;
    if ((await latestVersion(objects, kind)) !== version) throw new CommitConflict(this.table);
    this.services.log.warn(
      { kind: kind.name, days: losing.map(({ due }) => due.day) },
      'Lake files are lost. The audit will restore their events',
    );
    await auditAgain(this.services, 0, Math.floor(Date.now() / 1000));
  }

  private dueIn({ state, mergeIn = Infinity, error }: Plan, deleted: Set<string>): number | undefined {
    const { keep_files = Infinity } = this.services.config.lake;
    const kept = mergedSources(state).filter(({ key }) => !deleted.has(key));
    const soonest = kept.reduce((least, { merged_ms }) => Math.min(least, (merged_ms - Date.now()) / 1000 + keep_files), mergeIn);
    return error || soonest === Infinity ? undefined : Math.max(0, soonest);
  }
}
