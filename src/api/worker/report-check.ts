import { Failure } from '../../core/failure.js';
import { inThread, LARGE_BODY_BYTES } from '../../core/thread.js';
import check, { MAX_REPORT_DEPTH, MAX_REPORT_VALUES, type ReportCheck } from './report-check-thread.js';

export type ReportFacts = Exclude<ReportCheck, { problem: string }>;

const checkInThread = inThread<Uint8Array, ReportCheck>('api/worker/report-check-thread');

/** Rejects with `bad_response` if the body is not JSON, and with `too_large` if it exceeds a limit. */
export async function checkReport(body: Buffer): Promise<ReportFacts> {
  const result = body.length > LARGE_BODY_BYTES ? await checkInThread(body) : check(body);
  if (!('problem' in result)) return result;
  if (result.problem === 'not_json') throw new Failure('bad_response', 'The report is not JSON, or is cut short');
  const limit =
    result.problem === 'too_deep'
      ? `nests more than ${MAX_REPORT_DEPTH} levels deep`
      : `holds more than ${MAX_REPORT_VALUES} values`;
  throw new Failure('too_large', `The report ${limit}`, { remedy: 'Choose a smaller report type.' });
}
