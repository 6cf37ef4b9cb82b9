package checkpoint

func (p *folderPlan) disarm() {}
