"""Every click command in these modules joins the command set."""
