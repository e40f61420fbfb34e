import type { Command } from 'commander';
import type { Cli } from './cli.js';

type AddCommands = (program: Command, cli: Cli) => void;

/** Every group of commands, in the order of the help. */
const GROUPS: [names: string[], load: () => Promise<AddCommands>][] = [
  [['run'], async () => (await import('./run.js')).addRunCommand],
  [['demo'], async () => (await import('./demo.js')).addDemoCommand],
  [['simulate'], async () => (await import('./simulate.js')).addSimulateCommand],
  [['init', 'migrate'], async () => (await import('./setup.js')).addSetupCommands],
  [['status', 'query', 'doctor'], async () => (await import('./inspect.js')).addInspectCommands],
  [['lookup', 'flagged-later', 'allow'], async () => (await import('./lookup.js')).addLookupCommands],
  [['enrich', 'export'], async () => (await import('./siem.js')).addSiemCommands],
  [['billing'], async () => (await import('./billing.js')).addBillingCommands],
  [['audit', 'replay', 'backfill'], async () => (await import('./repair.js')).addRepairCommands],
  [['gaps', 'dead-letters'], async () => (await import('./problems.js')).addProblemCommands],
  [['worker'], async () => (await import('./worker.js')).addWorkerCommands],
  [['url'], async () => (await import('./url.js')).addUrlCommands],
  [['samples'], async () => (await import('./samples.js')).addSampleCommands],
  [['account'], async () => (await import('./account.js')).addAccountCommands],
];

/** Loads only the group of the command that is called. The help, and the suggestion for a mistyped name, load every group. */
export async function addCommands(program: Command, cli: Cli, called = ''): Promise<void> {
  const own = GROUPS.find(([names]) => names.includes(called));
  for (const [, load] of own ? [own] : GROUPS) (await load())(program, cli);
}
