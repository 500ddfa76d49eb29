/** The answers that a cell has had, and switching between them. */

import { Notification } from '@jupyterlab/apputils';
import type { ICodeCellModel } from '@jupyterlab/cells';
import type { IOutput } from '@jupyterlab/nbformat';

import { get, inTurn, post } from './api';
import { sourceHash } from './hash';
import { idOf, stateOf } from './page';
import { read } from './reading';

export interface Answers {
  thread: string | null;
  alternatives: { turn: string; source: string; output: IOutput }[];
}

interface Shown {
  outputs: IOutput[];
  trusted: boolean;
}

/** The part of a Yjs undo manager that is used here. */
interface History {
  undoStack: Step[];
  redoStack: Step[];
  stopCapturing(): void;
  on(name: 'stack-item-popped', listener: (event: { stackItem: Step; type: 'undo' | 'redo' }) => void): void;
}
interface Step {
  meta: Map<string, { cell: ICodeCellModel; path: () => string; shown: Shown } | undefined>;
}

const watched = new WeakSet<History>();

/** Saves a notebook's recordings to the store. A failure is left for the kernel to report. */
export function opened(path: string): void {
  inTurn(() => post('opened', { path })).catch(() => undefined);
}

/** Nothing is asked if the answers are no longer `wanted` when their turn comes. */
export function list(path: string, cell: string, wanted = () => true): Promise<Answers | undefined> {
  return inTurn(async () => (wanted() ? get<Answers>('alternatives', { path, cell }) : undefined));
}

export function warn(error: unknown): void {
  Notification.error((error as Error).message, { autoClose: 8000 });
}

async function choose(path: string, cell: string, turn: string): Promise<void> {
  const reply = await inTurn(() => post<{ on_branch: boolean }>('choose', { path, cell, turn }));
  if (!reply.on_branch) {
    const message = 'The cells below follow this answer. Its branch stays, as it has turns from elsewhere.';
    Notification.info(message, { autoClose: 8000 });
  }
}

/** Replaces a cell's outputs and returns the old ones. Trust goes with them, so an undo never grants it. */
function exchange(cell: ICodeCellModel, next: Shown): Shown {
  const before = { outputs: cell.outputs.toJSON(), trusted: cell.trusted };
  cell.clearExecution();
  cell.trusted = next.trusted;
  cell.outputs.fromJSON(next.outputs);
  const variable = read(cell).line?.into;
  if (variable) {
    Notification.info(`Run the cell to put this answer in ${variable}. It will be replayed.`, { autoClose: 5000 });
  }
  return before;
}

/** Lab's undo covers a cell's text alone, so the outputs ride on the step that changed it. */
function watch(history: History): void {
  if (watched.has(history)) {
    return;
  }
  watched.add(history);
  history.on('stack-item-popped', ({ stackItem, type }) => {
    const step = stackItem.meta.get('axon');
    if (!step || step.cell.isDisposed || stateOf(step.cell) === 'queued') {
      return;
    }
    const opposite = type === 'undo' ? history.redoStack : history.undoStack;
    opposite.at(-1)?.meta.set('axon', { ...step, shown: exchange(step.cell, step.shown) });
    history.stopCapturing();
    const turn = read(step.cell).shown?.turn;
    if (turn) {
      choose(step.path(), idOf(step.cell), turn).catch(warn);
    }
  });
}

/** Shows another answer with its prompt, as one step that can be undone. The store agrees first. */
export async function switchTo(
  cell: ICodeCellModel,
  path: () => string,
  answer: Answers['alternatives'][number]
): Promise<void> {
  await choose(path(), idOf(cell), answer.turn);
  if (cell.isDisposed || stateOf(cell) === 'queued') {
    return;
  }
  const text = cell.sharedModel;
  const history = (text as unknown as { undoManager: History }).undoManager;
  watch(history);
  history.stopCapturing();
  // The text is set even if it stays, since that makes the step to undo.
  text.setSource(sourceHash(answer.source) === read(cell).source ? text.getSource() : answer.source);
  history.stopCapturing();
  const shown = exchange(cell, { outputs: [answer.output], trusted: true });
  history.undoStack.at(-1)?.meta.set('axon', { cell, path, shown });
}
