import { InvalidArgumentError, Option, type Command } from 'commander';
import type { Appliance } from '../../api/worker/appliance.js';
import { checkFields } from '../../api/document.js';
import { taskListEntry } from '../../api/worker/documents.js';
import { locateTask, WorkerTasksApi, type ReportOptions, type SubmissionOptions } from '../../api/worker/tasks.js';
import { Failure } from '../../core/failure.js';
import { isJsonObject, parseJson, stringifyJson, type Json, type JsonObject } from '../../core/json.js';
import { readTextFile } from '../../core/text-file.js';
import { readDuration } from '../../core/time.js';
import type { Cli } from '../cli.js';
import { confirm, yesOption, type Confirming } from '../confirm.js';
import { argument, matching, splitAtCommas } from '../arguments.js';
import { formatOption, printRows, type Printing } from '../output.js';
import { onAppliance, type ApplianceContext } from './worker-context.js';

interface ReportFlags {
  reportType?: string;
  view?: string;
  topContainerOnly?: boolean;
  maliciousOnly?: boolean;
  includeFields?: string[];
  excludeFields?: string[];
  full?: boolean;
  v13?: boolean;
}

interface SubmitFlags extends ReportFlags, Printing {
  url?: string;
  image?: string;
  platform?: string;
  registryUser?: string;
  registrySecret?: string;
  downloadHeader?: Record<string, string>;
  hash?: string;
  customData?: Json;
  userData?: JsonObject;
  label?: string;
  sync?: boolean;
  wait?: boolean;
  waitLimit: number;
}

const MAX_JSON_BYTES = 1_000_000;

function jsonValue(text: string): Json {
  const given = text.startsWith('@')
    ? readTextFile(text.slice(1), MAX_JSON_BYTES, 'Give JSON, or @ and the name of a file.')
    : text;
  try {
    return parseJson(given);
  } catch {
    throw new Error('It is not JSON.');
  }
}

function seconds(text: string): number {
  const length = text === '0' ? 0 : readDuration(text);
  if (length === undefined) throw new InvalidArgumentError('Give a length of time with its unit, such as 90s or 2h.');
  return Math.floor(length);
}

const taskId = matching(/^\d{1,19}$/, 'A task id is a whole number.');

function withReportFlags(command: Command): Command {
  return command
    .option('--report-type <type>', 'small, medium, large, or a type of your own')
    .option('--view <view>', 'such as flat or extended')
    .option('--top-container-only', 'leave out the unpacked files')
    .option('--malicious-only', 'leave out the files that are neither malicious nor suspicious')
    .option('--include-fields <paths>', 'dotted paths, with commas between them', splitAtCommas)
    .option('--exclude-fields <paths>', 'dotted paths, with commas between them', splitAtCommas)
    .option('--full', 'the full report, on Workers that lack report types')
    .option('--v13', 'the old format 1.3');
}

function reportOptions(flags: ReportFlags): ReportOptions {
  return {
    report_type: flags.reportType,
    view: flags.view,
    top_container_only: flags.topContainerOnly,
    malicious_only: flags.maliciousOnly,
    include_fields: flags.includeFields,
    exclude_fields: flags.excludeFields,
    full: flags.full,
    v13: flags.v13,
  };
}

function printReport(cli: Cli, report: Buffer | string): void {
  cli.print(report.toString().trimEnd());
}

async function submit(
  cli: Cli,
  appliance: Appliance,
  flags: SubmitFlags,
  { operands: [file], fleet }: ApplianceContext,
): Promise<void> {
  const { url, image, hash, registryUser: username, registrySecret: secret, userData } = flags;
  const refuse = (rule: string): never => {
    throw new Failure('usage', rule);
  };
  if ([file, url, image].filter((subject) => subject !== undefined).length !== 1) refuse('Give one of a file, --url and --image');
  if (flags.sync && !file) refuse('--sync works only for a file: use --wait');
  if (hash && (image || (file && hash.length !== 40))) refuse('--hash is for --url, or for a file if it is a SHA-1');
  if (userData !== undefined && !isJsonObject(userData)) refuse('--user-data must be a JSON object');
  if (username && !secret) refuse('--registry-user needs THREATWEIR_REGISTRY_SECRET, or --registry-secret');

  let custom_data = flags.customData;
  // An upload has no field for the hash, so the Worker reads it from custom_data.
  if (file && hash)
    custom_data = isJsonObject((custom_data ??= {}))
      ? { ...custom_data, integrity_check_hash: hash }
      : refuse('With --hash, --custom-data must be a JSON object');
  const options: SubmissionOptions = { custom_data, user_data: userData, label: flags.label };
  const api = new WorkerTasksApi(appliance);
  if (file && flags.sync)
    return printReport(cli, stringifyJson(await api.submitFileAndWait(file, { ...options, ...reportOptions(flags) })));

  const registry = username && secret ? { username, secret } : undefined;
  const submission = await (file
    ? api.submitFile(file, options)
    : url
      ? api.submitUrl(url, { ...options, hash, headers: flags.downloadHeader })
      : api.submitImage(image ?? '', { ...options, platform: flags.platform, registry }));
  if (!flags.wait) return printRows(cli, Object.keys(submission), [submission], flags.format);
  const { worker, id } = locateTask(submission, appliance, fleet);
  cli.say(`Waiting for task ${id} on ${worker.name}.`);
  printReport(cli, (await new WorkerTasksApi(worker).waitFor(id, flags.waitLimit, reportOptions(flags))).body);
}

function header(text: string): Record<string, string> {
  const [, name = 'Authorization', value = text] = /^([\w-]+): *(.*)$/.exec(text) ?? [];
  return { [name]: value };
}

export function addTaskCommands(worker: Command, cli: Cli): void {
  const anyHash = matching(/^([\da-f]{32}|[\da-f]{40}|[\da-f]{64}|[\da-f]{128})$/i, 'Give an MD5, SHA-1, SHA-256 or SHA-512.');
  const label = matching(/^[ -~]{1,200}$/, 'A label is up to 200 ASCII characters.');
  const downloadHeader = new Option('--download-header <header>', '"Name: value", for the download of --url');
  const submitCommand = worker
    .command('submit')
    .summary('submit a file, a URL or a container image')
    .description('Submit a file, a URL or a container image to a Worker or a Hub. A submission that fails is not sent again.')
    .argument('[file]', 'it is streamed from the disk')
    .option('--url <url>', 'for the Worker to download', matching(/^[a-z][\w+.-]*:\/\/\S+$/i, 'Give a whole URL.'))
    .option('--image <reference>', 'for the Worker to pull')
    .option('--platform <os/architecture>', 'of the image')
    .option('--registry-user <name>', 'for a private registry')
    .addOption(new Option('--registry-secret <secret>', 'for a private registry').env('THREATWEIR_REGISTRY_SECRET'))
    .addOption(downloadHeader.env('THREATWEIR_DOWNLOAD_HEADER').argParser(header))
    .option('--hash <hex>', 'what the file must hash to', anyHash)
    .option('--custom-data <json>', 'comes back in the report; JSON, or @FILE', argument(jsonValue))
    .option('--user-data <json>', 'processing options; JSON, or @FILE', argument(jsonValue))
    .option('--label <label>', 'by which the task list can be filtered', label)
    .option('--wait', 'poll until the report is ready, and print it as JSON')
    .addOption(new Option('--wait-limit <time>', 'how long --wait waits').argParser(seconds).default(3600, '1h'))
    .addOption(new Option('--sync', 'have the Worker answer with the report, and print it as JSON').conflicts('wait'))
    .addOption(formatOption());
  withReportFlags(submitCommand).action(
    onAppliance<SubmitFlags>(cli, (appliance, flags, context) => submit(cli, appliance, flags, context)),
  );

  const tasks = worker.command('tasks').description('list, get and delete tasks');
  tasks
    .command('list')
    .description('list the tasks whose reports can still be fetched')
    .option('--label <label>', 'only those submitted with this label')
    .option('--older-than <time>', 'only those submitted longer ago than this', seconds)
    .addOption(formatOption())
    .action(
      onAppliance<Printing & { label?: string; olderThan?: number }>(cli, async (appliance, options) => {
        const { document } = await new WorkerTasksApi(appliance).list(options);
        const rows = document.map((entry) => checkFields(entry, taskListEntry, {}).data);
        printRows(cli, ['task_id', 'submitted', 'processed'], rows, options.format);
      }),
    );

  const get = tasks
    .command('get')
    .description("print a task's information and report as JSON")
    .argument('<id>', 'the task', taskId);
  withReportFlags(get).action(
    onAppliance<ReportFlags>(cli, async (appliance, flags, { operands: [id = ''] }) => {
      printReport(cli, (await new WorkerTasksApi(appliance).get(id, reportOptions(flags))).body);
    }),
  );

  tasks
    .command('delete')
    .description('delete one task, or all that are older than some age, with their reports')
    .argument('[id]', 'the task', taskId)
    .option('--older-than <time>', '0 deletes every task', seconds)
    .addOption(yesOption())
    .action(
      onAppliance<Confirming & { olderThan?: number }>(cli, async (appliance, options, { operands: [id] }) => {
        const { olderThan } = options;
        if ((id === undefined) === (olderThan === undefined)) throw new Failure('usage', 'Give either a task id or --older-than');
        const what = `${id ? `task ${id}` : `every task older than ${olderThan} s`} on ${appliance.name}`;
        await confirm(cli, options, `Delete ${what}, whether its report is stored or not`);
        const api = new WorkerTasksApi(appliance);
        await (olderThan === undefined ? api.delete(id ?? '') : api.deleteOlderThan(olderThan));
        cli.print(`Deleted ${what}.`);
      }),
    );
}
