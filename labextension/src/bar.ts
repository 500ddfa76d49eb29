import type { ICodeCellModel } from '@jupyterlab/cells';
import type { NotebookPanel } from '@jupyterlab/notebook';
import { caretLeftIcon, caretRightIcon, type LabIcon } from '@jupyterlab/ui-components';
import { Widget } from '@lumino/widgets';

import { type Answers, list, switchTo } from './answers';
import { showOver } from './dialog';
import { iconButton, threadsIcon } from './icons';
import { read, unquoted } from './reading';

export const ACTIONS = {
  'ask-again': 'Ask again',
  compare: 'Compare with the previous answer',
  previous: 'Show the previous answer',
  next: 'Show the next answer',
  timeline: 'Show the timeline of this thread'
};
export type Action = keyof typeof ACTIONS;

/** The line under an `%%axon` cell's text: its thread, its mark, and what can be done with its answers. */
export class Bar extends Widget {
  private answers?: Answers;
  /** The notebook's path, the turn and the run that `answers` were asked for. */
  private listed = '';
  private drawn = '';
  private inView = false;
  private busy = false;
  private outOfLine = false;
  private readonly buttons = new Map<Action, HTMLButtonElement>();
  private readonly thread = document.createElement('bdi');
  private readonly mark = document.createElement('span');
  private readonly count = document.createElement('span');
  private readonly observer = new IntersectionObserver(entries => {
    this.inView = !!entries.at(-1)?.isIntersecting;
    this.refresh();
  });

  constructor(
    private readonly context: NotebookPanel['context'],
    private readonly cell: ICodeCellModel,
    onAction: (action: Action, byMouse: boolean) => void
  ) {
    super();
    const button = (action: Action, icon: LabIcon | null, ...content: (Node | string)[]) => {
      const node = iconButton(icon, ACTIONS[action], event => {
        onAction(action, event.detail > 0);
      });
      node.dataset.action = action;
      node.append(...content);
      this.buttons.set(action, node);
      return node;
    };
    this.addClass('axon-bar');
    this.node.role = 'group';
    this.node.ariaLabel = 'Answer';
    this.node.dataset.lmSuppressShortcuts = 'true'; // or Enter on a button would edit the cell
    this.mark.className = 'axon-mark';
    this.count.className = 'axon-count';
    this.count.ariaLive = 'polite';
    this.node.append(
      button('timeline', threadsIcon, this.thread),
      this.mark,
      button('previous', caretLeftIcon),
      this.count,
      button('next', caretRightIcon),
      button('compare', null, 'Compare'),
      button('ask-again', null, 'Ask again')
    );
    this.observer.observe(this.node);
  }

  get threadId(): string | undefined {
    return this.answers?.thread ?? undefined;
  }

  private get alternatives(): Answers['alternatives'] {
    return this.answers?.alternatives ?? [];
  }

  /** The place of the shown answer among the alternatives, or -1. */
  private get at(): number {
    const turn = read(this.cell).shown?.turn;
    return this.alternatives.findIndex(answer => answer.turn === turn);
  }

  /** A restored prompt may differ in its blank lines from the text that ran. */
  private get edited(): boolean {
    const { at } = this;
    return read(this.cell).edited && (at < 0 || this.alternatives[at].source !== this.cell.sharedModel.getSource());
  }

  can(action: Action): boolean {
    const { at } = this;
    const idle = this.cell.executionState !== 'running';
    return {
      'ask-again': idle && !!read(this.cell).shown?.reply?.model,
      compare: at > 0,
      previous: idle && at > 0,
      next: idle && at >= 0 && at + 1 < this.alternatives.length,
      timeline: !!this.threadId
    }[action];
  }

  compare(): void {
    const [a, b] = this.alternatives.slice(this.at - 1).map(answer => answer.turn);
    showOver(ACTIONS.compare, { view: 'diff', thread: this.threadId, a, b });
  }

  async step(by: number): Promise<void> {
    if (this.busy) {
      return;
    }
    const [from, to] = [this.alternatives[this.at], this.alternatives[this.at + by]];
    this.busy = true;
    try {
      await switchTo(this.cell, () => this.context.localPath, to, from.source === to.source && !this.edited);
    } finally {
      this.busy = false;
    }
  }

  refresh(outOfLine = this.outOfLine): void {
    if (this.cell.isDisposed) {
      return;
    }
    this.outOfLine = outOfLine;
    const { line, shown, edited } = read(this.cell);
    const [thread, branch] =
      shown && !edited ? [shown.thread, shown.branch] : [unquoted(line?.thread), unquoted(line?.branch)];
    const name = (thread || 'this notebook') + (branch && branch !== 'main' ? ` / ${branch}` : '');
    const [mark, why] = this.status();
    const count = this.at >= 0 && this.alternatives.length > 1 ? [this.at + 1, this.alternatives.length].join('/') : '';
    const can = [...this.buttons.keys()].filter(action => this.can(action));
    const drawn = JSON.stringify([name, why, count, can]);
    if (drawn !== this.drawn) {
      this.drawn = drawn;
      this.thread.textContent = name;
      this.mark.textContent = this.mark.dataset.mark = mark;
      this.mark.title = why;
      this.count.textContent = count;
      for (const [action, button] of this.buttons) {
        // Not `disabled`, which would drop the keyboard's focus at the first or last answer.
        button.ariaDisabled = String(!can.includes(action));
        button.hidden = action === 'ask-again' ? !can.includes(action) : action !== 'timeline' && !count;
      }
    }
    if (this.inView && shown?.turn) {
      void this.load(shown.turn);
    }
  }

  private status(): [mark: string, why: string] {
    const { shown, run } = read(this.cell);
    if (!shown) {
      return ['', ''];
    } else if (this.edited) {
      return ['stale', 'This cell was edited after it ran. Run it for an answer to the new text.'];
    } else if (this.outOfLine) {
      return ['stale', 'A cell above on this thread has changed. Run this cell to follow it.'];
    } else if (run?.stale) {
      return ['stale', 'This recorded answer was given for other data.'];
    } else if (!shown.reply?.model) {
      return ['', '']; // a `--notes` cell asks no model
    }
    return run?.asked
      ? ['live', 'The model was asked when this cell last ran.']
      : ['replayed', 'This is a stored answer. No model was asked.'];
  }

  /** Only a cell in view asks the server, and once for each answer that it shows. */
  private async load(turn: string): Promise<void> {
    const path = this.context.localPath;
    const key = JSON.stringify([path, turn, this.cell.executionCount]);
    if (key === this.listed) {
      return;
    }
    this.listed = key;
    try {
      const answers = await list(path, this.cell.id, () => this.inView && this.listed === key);
      if (this.listed === key) {
        this.answers = answers ?? this.answers;
        this.listed = answers ? key : '';
        this.refresh();
      }
    } catch {
      // With no server extension or no store, the cell has no switcher.
    }
  }

  dispose(): void {
    this.inView = false;
    this.observer.disconnect();
    super.dispose();
  }
}
