/** Which cells are stale. The kernel applies the same rule when a cell runs: change the two together. */

import type { ICellModel, ICodeCellModel } from '@jupyterlab/cells';
import type { NotebookPanel } from '@jupyterlab/notebook';

import { inTurn, post } from './api';
import { codeCells, describe, idOf, stateOf } from './page';
import { type Call, read, target } from './reading';

export type Reason = 'edited' | 'lost' | 'data' | 'context' | 'above';

/** How long the page must stay the same before the server is asked about it, in milliseconds. */
const PAUSE = 200;

/** Where the cells so far leave a branch. Below a cell whose answer is not on the page, that is not `known`. */
interface End {
  turn: string | null;
  stale: boolean;
  known: boolean;
}

/** The ends of one thread's branches. */
class Ends {
  private readonly branches = new Map<string, End>();

  /** If the thread is not `complete`, cells above may have started branches that the page does not show. */
  constructor(private complete: boolean) {}

  set(branch: string, end: End): void {
    this.branches.set(branch, end);
  }

  setUnknown(): void {
    this.complete = false;
    this.branches.forEach(end => (end.known = false));
  }

  /** The end that a call should follow. It has none if it names a turn at which no branch ends. */
  above(call: Call): End | undefined {
    const { branches } = this;
    const atAnchor = [...branches.values()].find(end => end.turn === (call.anchor ?? null));
    if (call.pinned && !call.after) {
      return call.anchor ? atAnchor : undefined;
    }
    const root = { turn: null, stale: false, known: true };
    const start = call.after ? root : (branches.get('main') ?? root);
    const marked = call.kind === 'mark' && !call.after && atAnchor;
    return marked || (branches.get(call.after || call.branch) ?? { ...start, known: start.known && this.complete });
  }
}

function whyStale(call: Call, source: string, above: End | undefined): Reason | undefined {
  if (call.source !== source) {
    return 'edited';
  } else if (call.lost) {
    return 'lost';
  } else if (call.stale) {
    return 'data';
  } else if (!above) {
    return undefined;
  } else if (above.stale) {
    return 'above';
  }
  const follows = above.turn === (call.anchor ?? null) || above.turn === (call.parent ?? null);
  return above.known && !follows ? 'context' : undefined;
}

/** The stale cells, as far as the page alone can tell. */
function staleOnPage(cells: ICodeCellModel[]): Map<ICellModel, Reason> {
  const found = new Map<ICellModel, Reason>();
  const threads = new Map<string, Ends>();
  let complete = true;
  const endsOf = (thread: string) => {
    const ends = threads.get(thread) ?? new Ends(complete);
    threads.set(thread, ends);
    return ends;
  };

  for (const cell of cells.filter(each => read(each).source)) {
    const { source, line, mayCall, calls } = read(cell);
    if (stateOf(cell) === 'shown') {
      const leading = calls.filter(call => call.kind === 'turn' || call.kind === 'mark');
      for (const call of leading.sort((a, b) => (a.position ?? 0) - (b.position ?? 0))) {
        const ends = endsOf(call.thread);
        const reason = whyStale(call, source, ends.above(call));
        ends.set(call.branch, { turn: call.turn ?? null, stale: !!reason, known: true });
        if (reason && !found.has(cell)) {
          found.set(cell, reason);
        }
      }
    } else if (line) {
      const [thread, branch] = target(line);
      endsOf(thread).set(branch, { turn: null, stale: false, known: false });
    } else if (mayCall) {
      complete = false;
      threads.forEach(ends => {
        ends.setUnknown();
      });
    }
  }
  return found;
}

/** How many cells, from the top, the server can judge: those above the first queued cell that may call a model. */
function countSettled(cells: ICodeCellModel[]): number {
  const queued = cells.findIndex(cell => read(cell).mayCall && stateOf(cell) === 'queued');
  return queued < 0 ? cells.length : queued;
}

/** Whether a cell rests on a cleared one. That stands for a stored answer, which only the server can look up. */
function needsStore(cells: ICodeCellModel[]): boolean {
  const cleared = cells.findIndex(cell => read(cell).source && stateOf(cell) === 'cleared');
  return cleared >= 0 && cells.slice(cleared).some(cell => read(cell).calls.length || read(cell).stopped);
}

function countEqual(a: string[], b: string[]): number {
  const differs = a.findIndex((cell, at) => cell !== b[at]);
  return differs < 0 ? a.length : differs;
}

/** The marks of one notebook. `onAnswer` is called when the server has answered, and an `update` is due. */
export class Marks {
  /** The stale cells, as of the last `update`. */
  stale = new Map<ICellModel, Reason>();
  /** The page that the server was last asked about, or is about to be. Empty if it is not needed. */
  private page: string[] = [];
  /** Its last answer, which holds for the first `judged` cells: a mark depends only on the cells above it. */
  private answer = new Map<string, Reason>();
  private judged = 0;
  private request?: Promise<void>;

  constructor(
    private readonly context: NotebookPanel['context'],
    private readonly onAnswer: () => void
  ) {}

  /** Whether the server's answer is awaited, and may still change the marks. */
  get pending(): boolean {
    return !!this.request;
  }

  anyAbove(cell: ICellModel): boolean {
    const cells: ICellModel[] = codeCells(this.context.model);
    return cells.slice(0, cells.indexOf(cell)).some(each => this.stale.has(each));
  }

  /** Works out the marks for the notebook as it is now. */
  update(): void {
    const cells = codeCells(this.context.model);
    const settled = cells.slice(0, countSettled(cells));
    const page = needsStore(settled) ? cells.map(describe) : [];
    const unchanged = countEqual(page, this.page);
    if (unchanged < Math.max(page.length, this.page.length)) {
      this.page = page;
      this.judged = Math.min(this.judged, unchanged);
      this.request = page.length ? this.ask(page) : undefined;
    }
    this.stale = staleOnPage(cells);
    for (const cell of settled.slice(0, this.judged)) {
      const reason = this.answer.get(idOf(cell));
      if (reason) {
        this.stale.set(cell, reason);
      } else {
        this.stale.delete(cell);
      }
    }
  }

  /** Updates the marks, and waits for the server if they need it. */
  async settle(): Promise<void> {
    this.update();
    while (this.request) {
      await this.request;
      this.update();
    }
  }

  /** Drops the server's answer, so that the next `update` asks again. */
  forget(): void {
    this.page = [];
    this.request = undefined;
  }

  private async ask(cells: string[]): Promise<void> {
    await new Promise(resolve => setTimeout(resolve, PAUSE));
    const isWanted = () => this.page === cells && !this.context.isDisposed;
    const send = () => post<{ stale: Record<string, Reason> }>('marks', { path: this.context.localPath, cells });
    // With no server extension or no store, the marks are those of the page alone.
    const reply = await inTurn(async () => (isWanted() ? send() : undefined)).catch(() => undefined);
    if (this.page === cells) {
      this.request = undefined;
      this.answer = new Map(Object.entries(reply?.stale ?? {}));
      this.judged = reply ? cells.length : 0;
      this.onAnswer();
    }
  }
}
